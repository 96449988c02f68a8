"""Giving space back. PostgreSQL uses that of deleted rows again, but by itself keeps its files."""

import logging

from timebuckets.core.errors import UnavailableError
from timebuckets.sql.odbc.schema import has_summaries, run_script
from timebuckets.sql.odbc.session import Session

log = logging.getLogger(__name__)


async def has_lost_much(events: int, session: Session) -> bool:
    """Whether so many deleted events leave a good part of TimedEvent empty."""
    return bool(await session.run("has_lost_much", events=events))


async def tidy(session: Session, *, events_too: bool = False) -> None:
    """Outside any transaction. A rewrite locks its table, so it is given up unless it is brief."""
    if events_too:
        await run_script(session, "tidy_events")
    if await has_summaries(session):
        await run_script(session, "tidy_summaries")
        if session.dialect.has_detail_tiers:
            await run_script(session, "tidy_details")
    for (table,) in await session.run("mostly_empty_tables", events_too=int(events_too)):
        await session.run("limit_rewrite")
        try:
            await session.run("rewrite_table", table=table)
        except UnavailableError as error:
            log.info("%s keeps its free space, for new rows: %s", table, error)
        finally:
            await session.run("end_rewrite")
