"""Runs the store on PostgreSQL while it writes each statement in T-SQL too.

Every template holds both texts between marks. So the T-SQL that comes out is what the same Python
would send to SQL Server, with the same literals and parameters.
"""

import re
from dataclasses import replace

from timebuckets.sql.odbc import session
from timebuckets.sql.odbc.dialect import TRACKS, Dialect, batches_of, dialect_named
from timebuckets.sql.query.dialect import with_parameters

POSTGRESQL, MSSQL = dialect_named("postgresql"), dialect_named("mssql")
_INNERMOST = re.compile("\x02([^\x02-\x04]*)\x03([^\x02-\x04]*)\x04")


def _both(postgresql, mssql):
    return f"\x02{postgresql}\x03{mssql}\x04"


def _side(text, group):
    while "\x02" in text:
        text = _INNERMOST.sub(lambda match: match[group], text)
    return text


class Twin(Dialect):
    def __init__(self):
        super().__init__("postgresql")
        self.has_detail_tiers = MSSQL.has_detail_tiers
        self.fetches_lists = MSSQL.fetches_lists
        self.used = set()
        self.migrations = {
            track: [
                replace(ours, script=_both(ours.script, theirs.script))
                for ours, theirs in zip(
                    self.migrations[track], MSSQL.migrations[track], strict=True
                )
            ]
            for track in TRACKS
        }

    def sql(self, template, /, **fields):
        self.used.add(template)

        def filled(dialect, group):
            own = {k: _side(v, group) if isinstance(v, str) else v for k, v in fields.items()}
            return dialect.sql(template, **own)

        return _both(filled(POSTGRESQL, 1), filled(MSSQL, 2))

    def identifier(self, name):
        return _both(POSTGRESQL.identifier(name), MSSQL.identifier(name.replace("public", "dbo")))

    def install(self, monkeypatch, on_tsql):
        """`on_tsql(batch, parameters)` may return rows, which then stand in for PostgreSQL's."""
        real_rows = session.Session.rows

        async def rows(connection, statement, parameters=()):
            tsql, marked = with_parameters(_side(statement, 2))
            answers = [on_tsql(batch, parameters or marked) for batch in batches_of(tsql)]
            if answers and answers[-1] is not None:
                return answers[-1]
            own = _side(statement, 1)
            return await real_rows(connection, own, parameters) if own else []

        monkeypatch.setattr(session, "dialect_named", lambda _: self)
        monkeypatch.setattr(session.Session, "rows", rows)
        monkeypatch.setattr(session.Session, "script", rows)
        monkeypatch.setattr("timebuckets.sql.odbc.packed_cells.can_pack", lambda *_: False)
