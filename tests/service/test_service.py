"""The service as a process: starting, stopping and being killed."""

import random
import stat
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.load import Load
from support.processes import run, wait_until

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")


@pytest.mark.on_disk
def test_kill_9_under_load_loses_and_doubles_nothing(start_service, cli):
    load, chance = Load(), random.Random(9)
    service = start_service()
    for shortest in (0, 1.8, 2):  # the longer runs take in work on the summaries
        load.run_until(service, service.kill, shortest + chance.random() / 2)
        service = start_service()
        for number in [number for number in load.unanswered if number % 2]:
            assert load.post(service, number)
        stored = service.totals("tag.n")
        assert load.expected().items() <= stored.items()
        assert all(count == load.size(int(number)) for number, count in stored.items())
        per_host = Counter()
        for number, count in stored.items():
            per_host[f"h{int(number) % 5}"] += count
        assert service.totals() == per_host
    service.kill()
    assert f"agree with {per_host.total():,} events" in cli("check").output


@needs_posix
def test_sigterm_answers_all_that_it_stores(start_service, database):
    load, service = Load(), start_service(is_forked=False)
    assert load.run_until(service, service.stop, 0.2) == 0
    assert [path.name for path in Path().iterdir()] == ["timebuckets.duckdb"]
    assert start_service().totals("tag.n") == load.expected()


@needs_posix
def test_commands_go_through_the_service(start_service, cli, database):
    service = start_service()
    assert stat.S_IMODE(Path(f"{database}.service").stat().st_mode) == 0o600
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(run, "serve", "--listen", "127.0.0.1:0")
        cli("send", "hit", "--host", "a")
        assert service.totals() == {"a": 1}
        assert "agree with 1 event" in cli("check", "--repair").output
    assert second.result().returncode == 1
    assert "in use by another process" in second.result().stderr
    assert cli("query", "--every", "all").stdout.split()[-2:] == ["a", "1"]


def test_a_stale_service_file_does_not_lead_to_another_database(start_service, cli):
    killed = start_service()
    killed.kill()
    other = start_service("--db", "other.duckdb", listen=killed.url.removeprefix("http://"))
    cli("send", "hit")
    assert other.totals() == {}
    taken = run("serve", "--listen", other.url.removeprefix("http://"))
    assert (taken.returncode, "--listen" in taken.stderr) == (1, True)


def test_off_loopback_needs_no_auth(start_service, database):
    refused = run("serve", "--listen", "0.0.0.0:0")
    assert (refused.returncode, "--no-auth" in refused.stderr) == (2, True)
    assert not Path(database).exists()
    assert start_service("--no-auth", "--no-tls", listen="0.0.0.0:0").post({"event": "e"}) == 200


@needs_posix
def test_the_demo_has_history_and_traffic_in_a_database_of_its_own(start_service, monkeypatch):
    monkeypatch.setenv("TIMEBUCKETS_DB", "mine.duckdb")
    service = start_service("--demo")
    hosts = service.ask(start="now-2h", end="now-1h", every="all")["series"]
    assert len(hosts) == 40
    before = service.totals()
    wait_until(lambda: service.totals() != before, seconds=90)
    assert service.stop() == 0
    assert not list(Path().iterdir())
    assert not Path(service.banner.split(" serving ")[1].split(" at ")[0]).parent.exists()
