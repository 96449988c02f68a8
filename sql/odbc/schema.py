"""Creating and upgrading the tables. Events and summaries each have a track of migrations."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from timebuckets.core.errors import StoreError
from timebuckets.core.phases import phase
from timebuckets.sql.migrations import Migration, pending_migrations
from timebuckets.sql.odbc.dialect import TRACKS, Dialect, batches_of
from timebuckets.sql.store import Access

if TYPE_CHECKING:  # a script can be printed where ODBC is not installed
    from timebuckets.sql.odbc.pool import Pool
    from timebuckets.sql.odbc.session import Session

Steps = list[tuple[str, Migration]]


async def has_summaries(session: Session) -> bool:
    """Asked in each transaction, since another process may add or drop them."""
    return any(track == "summaries" for track, _ in await session.run("versions"))


async def has_idle_triggers(session: Session) -> bool:
    return bool((await session.run("idle_triggers"))[0][0])


async def _versions(session: Session, shown: str) -> dict[str, int]:
    [(has_journal, has_events)] = await session.run("find_tables")
    if has_events and not has_journal:
        raise StoreError(
            f"{shown} has a TimedEvent that Timebuckets did not create, or this user may not see "
            "the schema timebuckets. Graph that table in place with --table TimedEvent, or rename "
            "it and its index IX_TimedEvent, and copy it in with timebuckets backfill",
            code="not_a_database",
        )
    if has_journal and not has_events:
        message = f"{shown} has lost its TimedEvent, or this user may not see it; put it back"
        raise StoreError(message, code="not_a_database")
    return {row[0]: row[1] for row in await session.run("versions")} if has_journal else {}


def _steps(
    dialect: Dialect, versions: dict[str, int], access: Access, summaries: bool | None, shown: str
) -> Steps:
    if versions:
        adds_summaries = bool(summaries) and access == "upgrade"
    else:
        adds_summaries = not dialect.is_sql_server if summaries is None else summaries
    tracks = TRACKS if adds_summaries or "summaries" in versions else TRACKS[:1]
    return [
        (track, migration)
        for track in tracks
        for migration in pending_migrations(
            dialect.migrations[track], versions.get(track, 0), access, shown
        )
    ]


def _scripts(dialect: Dialect, steps: Steps, *, is_new: bool) -> list[str]:
    scripts = [dialect.sql("create_journal")] if is_new else []
    for track, migration in steps:
        fields = {"track": track, "version": migration.number, "name": migration.name}
        scripts += [migration.script, dialect.sql("record_migration", **fields)]
    return scripts


def _starts_summaries(steps: Steps) -> bool:
    return any(track == "summaries" and migration.number == 1 for track, migration in steps)


async def migrate(pool: Pool, access: Access, summaries: bool | None) -> None:
    shown = pool.address.shown

    async def look(session: Session) -> tuple[Steps, bool]:
        versions = await _versions(session, shown)
        return _steps(session.dialect, versions, access, summaries, shown), not versions

    async def look_in_turn(session: Session) -> tuple[Steps, bool]:
        await session.run("lock_schema")  # of two that start together, the second finds it done
        return await look(session)

    async def apply(session: Session) -> None:
        steps, is_new = await look_in_turn(session)
        for script in _scripts(session.dialect, steps, is_new=is_new):
            await session.script(script)

    with suppress(StoreError):  # it may have seen another's migration half done
        if not (await pool.transact("upkeep", "begin_write", look))[0]:
            return
    steps, _ = await pool.transact("upkeep", "begin_write", look_in_turn)
    if _starts_summaries(steps):
        await pool.transact("upkeep", None, partial(run_script, name="prepare_summaries"))
    if steps:
        with phase("migration"):
            await pool.transact("upkeep", "begin_write", apply)


async def run_script(session: Session, name: str) -> None:
    await session.script(session.dialect.sql(name))


async def drop_summaries(session: Session) -> None:
    await session.run("lock_schema")
    if await has_summaries(session):
        await run_script(session, "drop_summaries")


async def script_for(session: Session, summaries: bool | None, shown: str) -> str:
    return script(session.dialect, await _versions(session, shown), summaries, shown)


def script(dialect: Dialect, versions: dict[str, int], summaries: bool | None, shown: str) -> str:
    """What `migrate` would run, for sqlcmd or psql."""
    steps = _steps(dialect, versions, "upgrade", summaries, shown)
    scripts = _scripts(dialect, steps, is_new=not versions)
    if summaries is False and "summaries" in versions:
        scripts.append(dialect.sql("drop_summaries"))
    if not scripts:
        return "-- The database is up to date.\n"
    before = [dialect.sql("prepare_summaries")] if _starts_summaries(steps) else []
    return as_one_transaction(dialect, [dialect.sql("lock_schema"), *scripts], before)


def as_one_transaction(dialect: Dialect, scripts: list[str], before: list[str]) -> str:
    opening = [dialect.sql("session_settings"), *before, dialect.sql("begin_write")]
    whole = [*opening, *scripts, dialect.sql("commit")]
    ending = "\nGO\n\n" if dialect.is_sql_server else "\n\n"
    batches = "".join(batch + ending for text in whole for batch in batches_of(text))
    return f"{dialect.sql('script_preamble')}\n\n{batches.rstrip()}\n"
