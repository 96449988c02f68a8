"""Reading several requests' bodies as one block, since most of the cost of one is fixed."""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import pairwise
from typing import NamedTuple

from timebuckets.core.events import Batch, SeriesKey
from timebuckets.ingest.formats import influx, plain_lines, uniform_json
from timebuckets.ingest.formats.timestamps import Timestamps
from timebuckets.ingest.http.delivery import Delivery
from timebuckets.ingest.mapping import Mapping
from timebuckets.ingest.records import FEWEST_FOR_COLUMNS, Block
from timebuckets.ingest.validation import Validator


class _Joined(NamedTuple):
    positions: list[int]  # of the deliveries
    block: Block
    ends: list[int]  # of each one's records in the block


def may_join_others(delivery: Delivery) -> bool:
    if isinstance(delivery.wire, influx.LineProtocol):
        return plain_lines.may_be_plain(delivery.body)
    return delivery.is_plain_json


def read_together(
    deliveries: dict[int, Delivery], mapping: Mapping, known_series: Set[SeriesKey], arrival: int
) -> dict[int, Batch]:
    """By position, the events of the bodies that are alike and have no fault.

    All of the deliveries have the parameters that `mapping` comes from.
    """
    ready = {}
    for positions, block, ends in (*_of_json(deliveries), *_of_lines(deliveries, mapping, arrival)):
        if block.size < FEWEST_FOR_COLUMNS:
            continue
        validator = Validator(mapping, arrival, lists_all_problems=True)
        whole = validator.check(block)
        if validator.rejected:
            continue
        # A body's own series matter only if it may be refused for them.
        are_known, [table] = whole.series <= known_series, whole.tables
        for position, (start, end) in zip(positions, pairwise([0, *ends]), strict=True):
            part, size = table.slice(start, end - start), whole.size * (end - start) // block.size
            ready[position] = Batch([part], size=size) if are_known else Batch.from_table(part)
    return ready


def _of_json(deliveries: dict[int, Delivery]) -> Iterator[_Joined]:
    alike = defaultdict[uniform_json.Shape, dict[int, memoryview]](dict)
    for position, delivery in deliveries.items():
        if delivery.is_plain_json and (records := uniform_json.find_records(delivery.body)):
            alike[records.shape][position] = records.text
    for shape, texts in alike.items():
        if found := uniform_json.read(list(texts.values()), shape):
            yield _Joined(list(texts), *found)


def _of_lines(deliveries: dict[int, Delivery], mapping: Mapping, arrival: int) -> Iterator[_Joined]:
    alike = defaultdict[str, dict[int, Timestamps]](dict)
    for position, delivery in deliveries.items():
        if isinstance(wire := delivery.wire, influx.LineProtocol):
            alike[wire.value_field][position] = wire.begin(mapping, arrival)
    for value_field, times in alike.items():
        bodies = [deliveries[position].body for position in times]
        if found := influx.read_plain(bodies, list(times.values()), value_field):
            yield _Joined(list(times), *found)
