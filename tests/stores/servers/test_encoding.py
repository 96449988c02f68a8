"""Events on their way to a server, and columns on their way back: each arrives as it was."""

import json
import math
import random
import struct
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from support.servers import only_postgresql
from timebuckets import StoreError
from timebuckets.core.events import ALL_TIME, Batch
from timebuckets.sql.odbc.encoding import as_json_objects
from timebuckets.sql.query.statement import fetch
from timebuckets.sql.store import IdempotencyRecord

TEXTS = ["NULL", "null", "", "{}", '{"a","b"}', "a,b", '"', "'); --", "\\", '\\"', "\\\\N", "?"]
TEXTS += ["😀", " é ", "\\u0041", "$1", "\t\n\x01\x1f", "[1:2]={", "\u2028", "\ufeff", "NaN", "1"]
VALUES = [None, 0.0, -0.0, 0.1 + 0.2, 5e-324, 1.7976931348623157e308, -1e15, 2.0**63, 1e-7]
TIMES = [ALL_TIME[0], ALL_TIME[0] + 1, -1, 0, 1, ALL_TIME[1] - 3, ALL_TIME[1] - 1]


def awkward_rows(count):
    chance = random.Random(count)

    def text():
        return "".join(chance.choices(TEXTS, k=chance.randint(1, 2)))

    def tags():
        return chance.choice([None, {}, {"NULL": text()}, {"a.b": text(), "c": text()}])

    times = [*TIMES, *(chance.randrange(*ALL_TIME) for _ in range(count))]
    return [(text(), text(), time, chance.choice(VALUES), tags()) for time in times]


def in_parts(rows):
    """As the batcher joins them: slices of tables, and plain rows."""
    table = Batch(rows=rows).to_table()
    return Batch([table.slice(0, 3), table.slice(3, len(rows) - 9)], rows[-6:])


def comparable(event, host, time, value, tags):
    if isinstance(time, datetime):
        time = (time - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    bits = None if value is None else struct.pack("d", value)
    return time, event, host, bits, tags


def stored(dba):
    rows = dba.sql("SELECT Event, Host, DateTime, Value, Tags FROM TimedEvent ORDER BY DateTime")
    return [comparable(*row[:4], row[4] and json.loads(row[4])) for row in rows]


@only_postgresql  # SQL Server has no negative zero, and no float below 2.2e-308
async def test_every_field_is_stored_as_it_was_given(backend, dba):
    rows = sorted(awkward_rows(400), key=lambda row: row[2])
    bare = [(event, host, time, None, None) for event, host, time, _, _ in rows[:100]]
    await backend.store.append(Batch(rows=bare))
    await backend.store.append(Batch([Batch(rows=rows).to_table().slice(100, 100)]))
    await backend.store.append(in_parts(rows[200:]))
    assert stored(dba) == [comparable(*row) for row in [*bare, *rows[100:]]]
    assert await backend.store.series_keys() == {(host, event) for event, host, *_ in rows}


@only_postgresql
@pytest.mark.parametrize(
    "bad",
    [("e", "a\0b", 0, None, None), ("e", "h", 0, None, {"t": "\0"}), ("e", "h", 0, math.nan, None)],
)
async def test_what_the_server_cannot_hold_takes_its_key_down_with_it(backend, dba, bad):
    record = IdempotencyRecord(b"k" * 16, b"f" * 16, "answer", None)
    with pytest.raises(StoreError, match="refused"):
        await backend.store.append(Batch(rows=[("e", "h", 0, 1.0, None), bad]), [record])
    assert (stored(dba), await backend.store.idempotency_records([record.key])) == ([], {})


def test_the_json_for_sql_server_has_every_field():
    rows = awkward_rows(200)
    [text] = as_json_objects(in_parts(rows).to_table())
    found = [
        comparable(e["e"], e["h"], datetime.fromisoformat(e["t"]), e.get("v"), e.get("g"))
        for e in json.loads(text)
    ]
    assert found == [comparable(*row) for row in rows]


@only_postgresql
async def test_packed_cells_come_back_as_they_are_on_the_server(backend, dba):
    numbers = [*VALUES, math.inf, -math.inf]
    cells = [
        (None if at == 3 else 2**63 - 1 - at, text, numbers[at % len(numbers)])
        for at, text in enumerate([None, *TEXTS])
    ]
    dba.sql("CREATE TABLE Given (Bucket bigint, Label text, Total float8)")
    with dba.connect() as connection:
        for bucket, label, total in cells:
            total = "NULL" if total is None else f"'{total!r}'"
            connection.execute(f"INSERT INTO Given VALUES (?, ?, {total})", bucket, label)
    types = {"Bucket": pa.int64(), "Label": pa.string(), "Total": pa.float64()}

    async def fetched(condition):
        rows = f"SELECT * FROM Given WHERE {condition}"
        table = await backend.store.read(lambda sources: fetch(sources.dialect, rows, types, 99))
        return sorted(repr(tuple(row.values())) for row in table.to_pylist())

    assert await fetched("1 = 1") == sorted(map(repr, cells))
    assert await fetched("Label IS NULL") == [repr(cells[0])]
    assert await fetched("1 = 0") == []
