"""Schedules on a simulated clock."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.oracle import showings
from timebuckets.core.cron import Schedule
from timebuckets.reports.scheduled.documents import REPORTS, Report
from timebuckets.reports.scheduled.scheduler import CrontabTrigger, Scheduler

LINES = {  # each line's time of day, and its days
    "0 0 * * 1": ((0, 0), lambda day: day.weekday() == 0),
    "30 1 * * *": ((1, 30), lambda day: True),
    "30 2 * * *": ((2, 30), lambda day: True),
    "0 9 1 * 1": ((9, 0), lambda day: day.day == 1 or day.weekday() == 0),
    "0 9 * * 7": ((9, 0), lambda day: day.weekday() == 6),
}
START, END = datetime(2023, 12, 31, 20, tzinfo=UTC), datetime(2024, 12, 31, 20, tzinfo=UTC)


def expected_runs(line, zone):
    clock, is_its_day = LINES[line]
    days = (datetime(2024, 1, 1, *clock) + timedelta(n) for n in range(366))
    return [showings(day, ZoneInfo(zone))[0] for day in days if is_its_day(day)]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("line", LINES)
def test_a_year_of_runs(line, zone):
    schedule, expected = Schedule.parse(line, ZoneInfo(zone)), expected_runs(line, zone)
    trigger, fired = CrontabTrigger(schedule), [None]
    while (time := trigger.get_next_fire_time(fired[-1], START)) < END:
        fired.append(time)
    assert fired[1:] == expected
    # A service may start at any moment, even within the repeated or just after the skipped hour.
    for day in ((3, 10), (3, 31), (10, 27), (11, 3)):
        for step in range(-6, 60):
            now = datetime(2024, *day, tzinfo=UTC) + step * timedelta(minutes=10)
            assert trigger.get_next_fire_time(None, now) == min(t for t in expected if t > now)
            assert schedule.latest(START, now) == max(t for t in expected if t <= now)


def test_an_hourly_line_runs_in_both_showings_of_a_repeated_hour():
    schedule, time = (
        Schedule.parse("@hourly", ZoneInfo("Europe/Berlin")),
        datetime(2024, 10, 26, 22, tzinfo=UTC),
    )
    for _ in range(5):
        assert schedule.next_after(time) == (time := time + timedelta(hours=1))


async def scheduled(backend, line, zone):
    report = Report(
        name="r", cron=line, tz=zone, queries=[{}], destinations=[], scheduled_since=START
    )
    async with backend.database.transaction() as transaction:
        report = await transaction.insert(REPORTS, report)
        await transaction.commit()
    return report


async def queued(backend):
    jobs = await backend.database.queue.jobs(kind="report", take=1000)
    return [datetime.fromisoformat(job.payload["time"]) for job in reversed(jobs)]


@pytest.mark.parametrize(
    ("line", "zone", "months"),
    [("30 2 * * *", "Europe/Berlin", (3, 10)), ("0 0 * * 1", "America/New_York", range(1, 13))],
)
async def test_two_late_timers_queue_each_run_once(backend, line, zone, months):
    """The daily line runs in the months in which its clock changes."""

    def in_months(time):
        return time.astimezone(UTC).month in months

    report, now = await scheduled(backend, line, zone), START
    schedulers = [Scheduler(backend.database, lambda: now) for _ in range(2)]
    trigger, time = CrontabTrigger(Schedule.parse(line, ZoneInfo(zone))), None
    while (time := trigger.get_next_fire_time(time, START)) < END:
        if not in_months(time):
            continue
        for scheduler, lateness in zip(schedulers, (0, 45), strict=True):
            now = time + timedelta(minutes=lateness)
            await scheduler.fire(report.id)
    assert await queued(backend) == [t for t in expected_runs(line, zone) if in_months(t)]


async def test_only_the_latest_missed_run_is_made_up(open_backend, on_every_store):
    backend = await open_backend(db=on_every_store)
    await scheduled(backend, "30 1 * * *", "UTC")
    for days, made_up in ((0, []), (5, [5]), (5, [5]), (9, [5, 9])):
        await Scheduler(backend.database, lambda days=days: START + timedelta(days)).sync()
        assert await queued(backend) == [
            datetime(2024, 1, day, 1, 30, tzinfo=UTC) for day in made_up
        ]
