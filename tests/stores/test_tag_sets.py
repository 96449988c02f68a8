"""Tags that reach DuckDB as a dictionary must be stored as they were sent."""

import random

import duckdb
import pyarrow as pa
import pytest

from timebuckets.core.events import SCHEMA
from timebuckets.sql.duckdb.session import run_with_table
from timebuckets.sql.duckdb.tag_sets import with_tag_sets

# Some differ only in their order, or in where one text ends and the next begins.
ALIKE = [None, [], [("a", "")], [("a", "bc")], [("ab", "c")], [("a", "b"), ("c", "é")]]
ALIKE += [[("c", "é"), ("a", "b")], [("a", "é"), ("c", "b")]]
POOLS = {
    "none": [None],
    "few": ALIKE,
    "more than a vector of DuckDB's": ALIKE * 100 + [[("n", str(n))] for n in range(5000)],
    "ids": [[("id", str(n))] for n in range(100_000)],
}


@pytest.mark.parametrize("pool", POOLS)
def test_every_event_keeps_its_own_tags(pool):
    sent = random.Random(1).choices(POOLS[pool], k=13_003)
    events = pa.table({"tags": pa.array(sent, SCHEMA.field("tags").type)}).slice(3)
    parts = with_tag_sets(events.to_batches(7001))
    assert pa.types.is_dictionary(parts[0]["tags"].type) == (pool != "ids")
    with duckdb.connect() as cursor:
        run_with_table(cursor, "CREATE TABLE t AS FROM given", pa.Table.from_batches(parts))
        assert cursor.sql("FROM t").to_arrow_table()["tags"].to_pylist() == sent[3:]
