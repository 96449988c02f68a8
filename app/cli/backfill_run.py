"""Running a backfill in a terminal."""

import asyncio

from timebuckets.cli.common import warn
from timebuckets.cli.progress import progress_bar
from timebuckets.core.errors import UnavailableError
from timebuckets.settings import Settings
from timebuckets.sql.store import BackfillReport, TableMapping
from timebuckets.sql.stores import server_address


async def copy_table(
    settings: Settings, mapping: TableMapping, *, skips_errors: bool, force: bool
) -> BackfillReport:
    address = server_address(settings.db, "backfill")
    from timebuckets.sql.odbc import tools

    has_begun = False
    with progress_bar() as bar:
        task = bar.add_task(f"Checking {mapping.table}", total=None)

        def show(copied: int, total: int) -> None:
            nonlocal has_begun
            has_begun = True
            bar.update(task, description=f"Copying {mapping.table}", completed=copied, total=total)
            if bar.disable and copied:
                warn(f"Copied {copied:,} of {total:,} rows.")

        try:
            return await tools.backfill(
                address, mapping, settings.summaries, show, skips_errors=skips_errors, force=force
            )
        except (asyncio.CancelledError, UnavailableError):
            if has_begun:
                warn(f"Stopped. Run it again{', without --force,' if force else ''} to go on.")
            raise
