"""What commands do on a server besides storing and asking."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial

from timebuckets.core.errors import TimebucketsError
from timebuckets.sql.odbc import schema
from timebuckets.sql.odbc.address import Address
from timebuckets.sql.odbc.backfill import Backfill
from timebuckets.sql.odbc.foreign import ForeignTable
from timebuckets.sql.odbc.index_script import index_script
from timebuckets.sql.odbc.pool import Pool
from timebuckets.sql.odbc.store import open_on
from timebuckets.sql.store import BackfillReport, EventStore, StoreOptions, TableMapping, catch_up

_PAUSE_SECONDS = 0.2
_WORTH_FINISHING = 1_000_000


async def migration_script(address: Address, summaries: bool | None) -> str:
    async with aclosing(Pool(address)) as pool:
        work = partial(schema.script_for, summaries=summaries, shown=address.shown)
        return await pool.transact("read", "begin_read", work)


async def drop_summaries(address: Address) -> None:
    async with aclosing(Pool(address)) as pool:
        await pool.transact("upkeep", "begin_write", schema.drop_summaries)


async def index_ddl(address: Address, mapping: TableMapping) -> str:
    async with aclosing(Pool(address)) as pool:
        return index_script(await ForeignTable.describe(pool, mapping))


async def backfill(
    address: Address,
    mapping: TableMapping,
    summaries: bool | None,
    on_progress: Callable[[int, int], None],
    *,
    skips_errors: bool,
    force: bool,
) -> BackfillReport:
    async with aclosing(Pool(address)) as pool:
        job = Backfill(pool, await ForeignTable.describe(pool, mapping))
        store = await open_on(pool, "write", StoreOptions(summaries))
        compacting = asyncio.create_task(_keep_compacting(store))
        try:
            report = await job.run(on_progress, skips_errors=skips_errors, force=force)
        finally:
            compacting.cancel()
            await asyncio.wait([compacting])
        # A little pending work slows no query, and the next process that writes will do it.
        if report.copied >= _WORTH_FINISHING:
            await catch_up(store)
        return report


async def _keep_compacting(store: EventStore) -> None:
    while True:
        with suppress(TimebucketsError):  # the copy itself reports what is wrong
            await catch_up(store)
        await asyncio.sleep(_PAUSE_SECONDS)
