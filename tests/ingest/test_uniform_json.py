"""The quick reading of uniform JSON must never differ from the general one."""

import asyncio
import json
import random
import re
from itertools import product

import pytest

from support.backend import totals
from timebuckets import TimebucketsError
from timebuckets.core.events import as_lists
from timebuckets.ingest.formats import uniform_json
from timebuckets.ingest.http.buffer import Buffer, Reservation
from timebuckets.ingest.http.delivery import Delivery
from timebuckets.ingest.http.options import IntakeOptions
from timebuckets.ingest.http.parsing import Parser

FIELDS = {
    "host": [["fe1", "fe2", "é😀"], ["a", " b ", ""], ["x:y", "{", "}", ","]],
    "value": [[1, 2.5, -0.0, 1e300, 10**25], [None, 3], [0, 0.25, 10, 2**63 + 1025]],
    "tags": [
        [{"status": "200"}, {"status": ""}],
        [{"status": 200, "a.b": "x"}, {"status": 0, "a.b": "é"}],
        [{"ok": True}, {"ok": None}, {"ok": 1.50}, {"ok": -1}],
    ],
}
TIMES = [["2024-05-17T09:30:00Z", "2024-05-17T09:30:00.1234567+02:00"], [1715938200, 1715938201]]
DAMAGE = [*(bytes([each]) for each in b'"\\,:{}[] \t\n\r\0\x7f\xff0-.+eEx'), b"", b"null", b"\\n"]


def random_body(chance):
    pools = {"event": ["hit", "miss"], "time": chance.choice(TIMES)}
    pools |= {name: chance.choice(kinds) for name, kinds in FIELDS.items() if chance.random() < 0.7}
    names = chance.sample(list(pools), len(pools))
    events = [{name: chance.choice(pools[name]) for name in names} for _ in range(40)]
    style = {"separators": chance.choice([(",", ":"), (", ", ": ")]), "ensure_ascii": False}
    if chance.random() < 0.4:
        return json.dumps(events, indent=chance.choice([None, None, 2]), **style).encode()
    ending = chance.choice(["\n", "\r\n"])
    return "".join(json.dumps(event, **style) + ending for event in events).encode()


def reading_of(body):
    try:
        parser = Parser(IntakeOptions())
        parsed = parser.parse(Delivery(body), Reservation(Buffer(2**30)))
    except TimebucketsError as error:
        return str(error)
    return repr(as_lists(parsed.batch.to_table())), parsed.batch.series, parsed.answer


@pytest.mark.parametrize("seed", range(2))
def test_whole_and_damaged_bodies_read_the_same_both_ways(seed, monkeypatch):
    chance, quick_readings = random.Random(seed), 0
    for _ in range(400):
        body = random_body(chance)
        for _ in range(chance.choice([0, 1, 1, 2])):
            at = chance.randrange(chance.choice([150, len(body)]))
            body = body[:at] + chance.choice(DAMAGE) + body[at + chance.randrange(2) :]
        monkeypatch.setattr(uniform_json, "_FEWEST_BYTES", 2**30)
        general = reading_of(body)
        monkeypatch.setattr(uniform_json, "_FEWEST_BYTES", 0)
        quick_readings += uniform_json.read_block(body, lambda _: None) is not None
        assert reading_of(body) == general, body
    assert quick_readings > 80


def lines(host, count=200):
    return b'{"event":"hit","host":"%s","value":1}\n' % host.encode() * count


async def send_together(backend, *bodies):
    sent = await asyncio.gather(*map(backend.send, bodies), return_exceptions=True)
    return [getattr(each, "code", each) for each in sent]


async def test_bodies_read_together_keep_their_own_answers(open_backend):
    backend = await open_backend(max_series=3)
    assert await send_together(backend, lines("a"), lines("b", 300)) == [200, 300]
    assert await send_together(backend, lines("a", 150), lines("b"), lines("a")) == [150, 200, 200]
    faulty = lines("a") + lines("x" * 300, 1)
    assert await send_together(backend, lines("a"), faulty) == [200, "invalid_event"]
    answers = await send_together(backend, lines("c"), lines("d"), lines("a"))
    assert answers == [200, "too_many_series", 200]
    assert await totals(backend) == {"a": 950, "b": 500, "c": 200}


async def test_no_record_is_made_of_two_bodies(backend):
    whole = b'{"event":"hit","host":"a"}, ' * 200
    opened, closed = (
        b'[%s{"event":"hit","host":"b]' % whole,
        b'[%s{"event":"hit","host":"a"}]' % whole,
    )
    assert await send_together(backend, opened, closed) == ["invalid_body", 201]
    records = uniform_json.find_records(closed)
    assert uniform_json.read([b'{"event":"hit","host":"b', b'c"}'], records.shape) is None


@pytest.mark.parametrize("member", ['"value":%s', '"time":%s', '"tags":{"n":%s}'])
def test_only_what_json_calls_a_number_is_read_as_one(member):
    for length in range(4):
        for text in map("".join, product("01.", repeat=length)):
            body = "".join(f'{{"event":"a",{member % each}}}\n' for each in ("1", text, "1"))
            records = uniform_json.find_records(body.encode())
            pattern = r"(0|1[01]*)(\.[01]+)?" if "value" in member else "0|1[01]*"
            is_read = uniform_json.read([records.text], records.shape) is not None
            assert is_read == bool(re.fullmatch(pattern, text)), text


def test_commas_in_texts_do_not_end_them():
    records = uniform_json.find_records(b'{"event":"a,b","host":","}\n' * 2)
    block, _ = uniform_json.read([records.text], records.shape)
    assert [each.to_pylist() for each in block.columns.values()] == [["a,b"] * 2, [","] * 2]
