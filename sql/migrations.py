"""Numbered migrations, and which of them a database still needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from timebuckets.core.errors import StoreError
from timebuckets.sql.store import Access


@dataclass(frozen=True, slots=True)
class Migration:
    number: int
    name: str
    script: str


def load_migrations(package: str, folder: str = "migrations") -> list[Migration]:
    files = resources.files(package).joinpath(folder).iterdir()
    return [
        Migration(int(file.name[:4]), file.name.removesuffix(".sql"), file.read_text("utf-8"))
        for file in sorted(files, key=lambda file: file.name)
    ]


def missing_database(database: str) -> StoreError:
    return StoreError(
        f"there is no Timebuckets database at {database}; "
        "check --db, or create one with timebuckets serve, import or migrate",
        code="database_missing",
    )


def pending_migrations(
    known: Sequence[Migration], version: int, access: Access, database: str
) -> list[Migration]:
    """What must run on a database at `version` (0 when it is new), if `access` allows it."""
    if version > known[-1].number:
        raise StoreError(
            f"{database} was written by a newer release (format {version}; this release knows "
            f"up to {known[-1].number}) and was left untouched. Upgrade timebuckets to open it",
            code="database_too_new",
        )
    pending = [migration for migration in known if migration.number > version]
    if not version and access in ("read", "update"):
        raise missing_database(database)
    if version and pending and access != "upgrade":
        raise StoreError(
            f"{database} has an older format ({version}); run timebuckets migrate to upgrade it",
            code="migration_needed",
        )
    return pending
