"""The DDL that gives a user's table the computed columns and the index of TimedEvent."""

from timebuckets.core.errors import bad_parameter
from timebuckets.core.parts import PARTS
from timebuckets.sql.odbc.foreign import ForeignTable
from timebuckets.sql.odbc.schema import as_one_transaction

_SET_OPTIONS_WARNING = """\
-- Afterwards, every writer needs QUOTED_IDENTIFIER and the ANSI options on. A procedure keeps the
-- settings that it was created with, so first look for any that would fail:
--   SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id) FROM sys.sql_modules
--   WHERE uses_quoted_identifier = 0 OR uses_ansi_nulls = 0;
"""


def index_script(source: ForeignTable) -> str:
    dialect, table = source.dialect, source.table
    if table.kind == "view":
        raise bad_parameter("table", f"{table.name} is a view; name the table beneath it")
    can_cluster = table.kind == "table" and not table.is_clustered
    missing, names = [], []
    for part in (*PARTS, "DW"):
        column = table.find(part)
        if column and not source.part_column(part):
            raise bad_parameter(
                "table",
                f"{table.name} has a column {column.name} that is not computed from "
                f"{source.time.name}; rename it, or index {source.time.name} itself"
                + ("; seeing a formula needs VIEW DEFINITION" if dialect.is_sql_server else ""),
            )
        names.append(source.quoted(column) if column else part)
        if not column:
            missing.append(dialect.sql(f"part_{part}", time=source.unshifted_sql))
    scripts = []
    if missing:
        columns = ",\n    ".join(missing)
        scripts.append(dialect.sql("add_columns", table=source.name_sql, columns=columns))
    if not table.has_our_index:
        read = dict.fromkeys(map(source.quoted, [*source.columns.values(), *source.tags.values()]))
        scripts.append(
            dialect.sql(
                "add_clustered_index" if can_cluster else "add_other_index",
                index=dialect.identifier(f"IX_{table.name}_YYYY_SS"),
                table=source.name_sql,
                parts=", ".join(names[: len(PARTS)]),
                columns=", ".join(read),
            )
        )
    if not scripts:
        return "-- The table has the columns and the index already.\n"
    warning = "-- This rewrites the table, and locks it meanwhile.\n"
    if dialect.is_sql_server:
        warning += _SET_OPTIONS_WARNING
    return warning + as_one_transaction(dialect, scripts, [])
