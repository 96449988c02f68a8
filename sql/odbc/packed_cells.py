"""A graph's cells from PostgreSQL as one row, with a text for each column.

The driver takes longer to hand over many small rows than the server does to total them.
"""

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from timebuckets.sql.control.link import Rows
from timebuckets.sql.odbc.dialect import Dialect
from timebuckets.sql.odbc.packing import as_column
from timebuckets.sql.query.packed import COLUMNS
from timebuckets.sql.query.statement import Statement

_NUMBER_TYPES = {pa.int64(): "bigint", pa.float64(): "double precision"}
_TEXT_TYPES = (
    pa.string(),
    *COLUMNS.values(),
)  # the engine bounds the lists of bins that it fetches


def can_pack(dialect: Dialect, statement: Statement) -> bool:
    """Cells are many, small and in no order. Other rows might outgrow a text, or lose theirs."""
    schema = statement.schema
    are_small = all(kind in _NUMBER_TYPES or kind in _TEXT_TYPES for kind in schema.types)
    return not dialect.is_sql_server and "Bucket" in schema.names and are_small


def packed(dialect: Dialect, statement: Statement) -> str:
    names = [f"Column{position}" for position in range(len(statement.schema))]
    columns = (
        dialect.sql("packed_numbers", column=name, type=_NUMBER_TYPES[kind])
        if kind in _NUMBER_TYPES
        else dialect.sql("packed_texts", column=name)
        for name, kind in zip(names, statement.schema.types, strict=True)
    )
    return dialect.sql(
        "packed_cells", columns=", ".join(columns), rows=statement.text, names=", ".join(names)
    )


def unpacked(rows: Rows, schema: pa.Schema) -> pa.Table:
    [texts] = rows
    if texts[0] is None:
        return schema.empty_table()
    columns = [
        _numbers(text) if kind in _NUMBER_TYPES else as_column(msgspec.json.decode(text), kind)
        for text, kind in zip(texts, schema.types, strict=True)
    ]
    return pa.table(columns, schema.names).cast(schema)


def _numbers(array_literal: str) -> pa.Array:
    """Still as text. JSON would have no NaN, infinity or negative zero."""
    elements = pc.split_pattern(pa.array([array_literal[1:-1]], pa.string()), ",").values
    if "NULL" in array_literal:
        return pc.if_else(pc.equal(elements, "NULL"), None, elements)
    return elements
