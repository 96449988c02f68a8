"""The DDL that gives a user's table the computed columns and the index of TimedEvent."""

from timebuckets.core.errors import bad_parameter
from timebuckets.core.parts import PARTS
from timebuckets.sql.odbc.foreign import ForeignTable
from timebuckets.sql.odbc.schema import as_one_transaction


def index_script(source: ForeignTable) -> str:
    dialect, table = source.dialect, source.table
    missing, names = [], []
    for part in (*PARTS, "DW"):
        column = table.find(part)
        if column and not source.part_column(part):
            raise bad_parameter(
                "table",
                f"{table.name} has a column {column.name} that is not computed from "
                f"{source.time.name}; rename it, or index {source.time.name} itself",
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
                "add_other_index" if table.is_clustered else "add_clustered_index",
                index=dialect.identifier(f"IX_{table.name}_YYYY_SS"),
                table=source.name_sql,
                parts=", ".join(names[: len(PARTS)]),
                columns=", ".join(read),
            )
        )
    if not scripts:
        return "-- The table has the columns and the index already.\n"
    warning = "-- This rewrites the table, and locks it meanwhile.\n"
    return warning + as_one_transaction(dialect, scripts, [])
