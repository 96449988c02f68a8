"""What the tests of wire formats share."""

import os
import random

from prometheus_client.parser import text_string_to_metric_families

from timebuckets.core.errors import InvalidInputError
from timebuckets.core.events import Batch
from timebuckets.core.parameters import Parameters
from timebuckets.ingest.formats.wire import MAPPING_PARAMETERS
from timebuckets.ingest.mapping import parse_mapping
from timebuckets.ingest.validation import Validator

ARRIVAL = 1_715_938_200_000_000  # 2024-05-17T09:30:00Z
MAPPING = parse_mapping(Parameters(MAPPING_PARAMETERS), is_file=False)
SEED = int(os.environ.get("TIMEBUCKETS_TEST_SEED", "1"))


def checked(blocks):
    """The rows that would be stored, and the problems of the others."""
    validator = Validator(MAPPING, ARRIVAL)
    table = Batch.joined(map(validator.check, blocks)).to_table()
    table = table.set_column(2, "time", table["time"].cast("int64"))
    rows = [(*list(row.values())[:4], dict(row["tags"] or ())) for row in table.to_pylist()]
    assert len(rows) == validator.records - validator.rejected
    return rows, list(map(str, validator.problems))


def read(wire, body):
    return checked(wire.read(body, MAPPING, ARRIVAL))


def _damaged(chance, samples, pieces):
    body = bytearray(chance.choice(samples))
    for _ in range(chance.randint(1, 4)):
        start = chance.randint(0, len(body))
        other = chance.choice(samples)
        new = (
            b"",
            chance.randbytes(1),
            chance.choice(pieces),
            other[chance.randrange(len(other)) :],
        )
        body[start : start + chance.choice((0, 1, 1, 8))] = chance.choices(new, (2, 2, 5, 1))[0]
    return bytes(body) if chance.random() < 0.95 else chance.randbytes(chance.randrange(40))


def assert_events_or_clear_errors(parse, samples, pieces, rounds=4000):
    chance, stored, refused = random.Random(SEED), 0, 0
    for _ in range(rounds):
        body = _damaged(chance, samples, pieces)
        try:
            rows, problems = parse(body)
        except InvalidInputError as error:
            rows, problems = [], [str(error)]
        for problem in problems:
            problem.encode()  # it goes into a reply
            assert "; " in problem or "time" in problem, body  # a cause, then a remedy
            assert len(problem) < 600, body
        stored, refused = stored + bool(rows), refused + bool(problems)
    assert min(stored, refused) > rounds / 100


def metrics(text):
    return {
        " ".join([sample.name.removeprefix("timebuckets_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def metrics_of(service, headers=None):
    return metrics(service.request("/metrics", headers=headers)[1].decode())
