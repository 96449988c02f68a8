"""The quick reading of plain line protocol must never differ from the general one."""

import asyncio
import random
from itertools import product

import pytest

from support.backend import application, totals
from support.wire import SEED, read
from timebuckets.core.errors import InvalidInputError
from timebuckets.core.events import as_lists
from timebuckets.ingest.formats import influx, plain_lines
from timebuckets.ingest.formats.influx import LineProtocol
from timebuckets.ingest.formats.wire import MAPPING_PARAMETERS
from timebuckets.ingest.http.buffer import Buffer, Reservation
from timebuckets.ingest.http.delivery import Attempt, Delivery
from timebuckets.ingest.http.options import IntakeOptions
from timebuckets.ingest.http.parsing import Parser

MEASUREMENTS = ["cpu", "mem", "aé", "a.b"]
TAGS = ["host=fe1", "status=200", "a.b=é😀", "route=/a:b"]
NUMBERS = ["1", "-2.5", "1e3", ".5", "007", "7.", "-0", "12i", "-3i", "4u", "9" * 19 + "i"]
FIELDS = [["value"], ["n"], ["idle", "é"], ["ms"], ["a", "b", "c"]]
SECOND = 1_715_938_200
DAMAGE = [
    *(bytes([each]) for each in b'"\\,= #\t\n\r\0\x7f\xff0-.+eiutx'),
    *(b"", b"\n\n", b",host=b", b",status=1", b",value=2", b",ms=1", b",a=1", b",%=1", b"inf"),
    *(b"e999", b"0" * 12, b"x" * 130, b"x" * 1030, "\n\u00a0".encode(), "\u0085".encode()),
    b"".join(b",t%d=1" % number for number in range(31)),
]


def random_body(chance, nanoseconds):
    is_timed, ending = chance.random() < 0.8, chance.choice(["\n", "\r\n"])
    tags, fields = (chance.sample(pool, chance.randint(1, 4)) for pool in (TAGS, FIELDS))
    fewest_tags, fine = chance.choice([0, len(tags)]), chance.choice([1, 2])
    lines = []
    for _ in range(chance.choice([40, 40, 100])):
        own = chance.sample(tags, chance.randint(fewest_tags, len(tags)))
        values = [f"{name}={chance.choice(NUMBERS)}" for name in chance.choice(fields)]
        time = SECOND * 10**9 // nanoseconds + chance.randrange(fine)
        head = ",".join([chance.choice(MEASUREMENTS), *own])
        lines.append(f"{head} {','.join(values)}" + f" {time}" * is_timed)
    return (ending.join(lines) + chance.choice(["", ending])).encode()


def damaged(chance, body):
    for _ in range(chance.choice([0, 1, 1, 2])):
        marks = [at for at, each in enumerate(body) if each in b", =\n"]
        at = chance.choice(marks) + chance.choice([0, 0, 1, -1])
        body = body[:at] + chance.choice(DAMAGE) + body[at + chance.randrange(2) :]
    return body


def reading_of(wire, body):
    try:
        return repr((read(wire, body), wire.timestamps, wire.not_kept, wire.first_not_kept))
    except InvalidInputError as error:
        return str(error)


def test_whole_and_damaged_bodies_read_the_same_both_ways(monkeypatch):
    chance, quick, found = random.Random(SEED), plain_lines.read, []

    def noting(*arguments):
        found.append(quick(*arguments))
        return found[-1]

    monkeypatch.setattr(influx, "BLOCK_BYTES", 2500)
    for _ in range(400):
        unit = chance.choice([1, 10**3, 10**6, 10**9])
        body = damaged(chance, random_body(chance, unit))
        terms = (chance.choice([unit] * 9 + [1]), "ms", chance.random() < 0.5)
        monkeypatch.setattr(plain_lines, "read", lambda *_: None)
        general = reading_of(LineProtocol(*terms), body)
        monkeypatch.setattr(plain_lines, "read", noting)
        assert reading_of(LineProtocol(*terms), body) == general, body
    assert sum(each is not None for each in found) > 150


def test_no_short_text_is_a_number_in_one_reading_only():
    numbers = 0
    for length in (1, 2, 3):
        for characters in product("1.-+eiu", repeat=length):
            body = f"m value={''.join(characters)}\n".encode()
            if points := plain_lines.read(body, "value"):
                [(*_, value, _)], problems = read(LineProtocol(1, "value"), body)
                assert ([value], problems) == (points.columns["value"].to_pylist(), []), body
                numbers += 1
    assert numbers > 10


def test_fields_that_would_multiply_long_tags_are_left_to_the_general_reader():
    fields = ",".join(f"f{number}=1" for number in range(100))
    assert plain_lines.read(f"m,t=x {fields}\n".encode(), "value")
    assert not plain_lines.read(f"m,t={'x' * 1000} {fields}\n".encode(), "value")


async def test_bodies_read_together_are_as_they_would_be_alone(monkeypatch):
    monkeypatch.setattr("timebuckets.core.clock.now", lambda: SECOND * 10**6)
    chance, parser = random.Random(SEED), Parser(IntakeOptions())

    async def outcome(body, unit):
        wire, attempt = LineProtocol(unit, "ms"), Attempt("sender", "influx", 0, lambda: False)
        delivery = Delivery(body, MAPPING_PARAMETERS, wire=wire, attempt=attempt)
        parsed = await parser.parse_in_thread(delivery, Reservation(Buffer(2**30)))
        events = as_lists(parsed.batch.to_table())
        return events, parsed.batch.series, parsed.answer, parsed.idempotency, wire.timestamps

    for _ in range(30):
        sent = [(random_body(chance, unit), unit) for unit in chance.sample([1, 10**6, 10**9], 2)]
        sent += [(damaged(chance, sent[0][0]), sent[0][1])] * chance.randrange(2)
        together = await asyncio.gather(*(outcome(*each) for each in sent))
        assert together == [await outcome(*each) for each in sent], sent
    parser.close()


@pytest.mark.parametrize("faulty", [b"", b"%s value=1 1715938200\n" % (b"x" * 200)])
async def test_each_sender_hears_of_its_own_lines(backend, aiohttp_client, faulty):
    client = await aiohttp_client(await application(backend))
    bodies = [b"hit,host=%c value=1 1715938200\n" % host * 50 for host in b"abc"]
    bodies[1] += faulty
    replies = await asyncio.gather(*(client.post("/write?precision=s", data=b) for b in bodies))
    assert [reply.status for reply in replies] == [204, 400 if faulty else 204, 204]
    assert ("line 51" in await replies[1].text()) == bool(faulty)
    assert await totals(backend) == {"a": 50, "b": 50, "c": 50}
