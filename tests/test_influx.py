"""InfluxDB's line protocol, and its real clients."""

import asyncio
import gzip
import random
from base64 import b64encode
from datetime import UTC, datetime

import influxdb
import influxdb_client
import pytest
from influxdb.exceptions import InfluxDBClientError
from influxdb.line_protocol import make_line
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from support.backend import application, ask, totals
from support.keys import new_key
from support.wire import ARRIVAL, SEED, assert_events_or_clear_errors, metrics, read
from timebuckets.core.errors import InvalidInputError
from timebuckets.ingest.formats.influx import LineProtocol

KEY = "an-admin-key:of-some-length"
MOMENT = datetime(2024, 5, 17, 9, tzinfo=UTC)
POINTS = {
    b"cpu value=1": ("cpu", "-", ARRIVAL, 1, {}),
    b"  cpu,host=a,b=c  n=1i,value=-2.5e1  1999 \r": ("cpu", "a", 1, -25, {"b": "c"}),
    b"m value=7u -1": ("m", "-", -1, 7, {}),
    b"m value=FALSE": ("m", "-", ARRIVAL, 0, {}),
    b'm value="5"': ("m", "-", ARRIVAL, None, {}),
    rb"a\ b\,c=d,t=x\ y\,z\=,p=C:\new\\ f\ g=1": (
        "a b,c=d", "-", ARRIVAL, None, {"t": "x y,z=", "p": "C:\\new\\"}
    ),
    b'm,q="x s="a, value=9 \\"\n#b\\\\",value=3i': ("m", "-", ARRIVAL, 3, {"q": '"x'}),
    "é,bad\\ name=1,t=😀 value=t".encode(): ("é", "-", ARRIVAL, 1, {"t": "😀"}),
}  # fmt: skip


def parse(body):
    return read(LineProtocol(1, "value"), body)


@pytest.mark.parametrize("times", [1, 200])
def test_points_become_events(times):
    body = b'\n\n# a comment x="\n'.join(list(POINTS) * times)
    assert parse(body) == (list(POINTS.values()) * times, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"m", "has no field"),
        (b",t=1 f=1", "measurement is missing"),
        (b"m,t f=1", "not a tag"),
        (b"m,t=1,t=2 f=1", "given twice"),
        (b"m f=NaN", "not a field"),
        (b'm f="open', "not a field"),
        (b"m f=1 1.5", "not a timestamp"),
        (b"m f=1 9000000000000000000", "precision"),
        (b"m value=1e999", "not a finite number"),
        (b"\xff f=1", "UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_costs_only_itself(line, cause):
    rows, [problem] = parse(b'a s="1\n2"\n\n' + line + b"\nb f=1")
    assert [row[0] for row in rows] == ["a", "b"]
    assert problem.startswith("line 4")
    assert cause in problem


def test_the_lines_of_a_long_string_are_no_points():
    with pytest.raises(InvalidInputError, match="over 1 MiB"):
        parse(b'a s="' + b"\nb f=1" * 200_000 + b'\n"')
    assert len(parse(b'a ",f="\n' * 100_000)[1]) < 3


def test_what_the_clients_escape_comes_back():
    chance = random.Random(SEED)

    def text(letters):
        return "x" + "".join(chance.choices(letters, k=chance.randrange(6))) + "x"

    for _ in range(1000):
        # Only the older client escapes a backslash.
        for letters, is_v1 in (('a ,="é\\', True), ('a ,="é', False)):
            name, tag, field, string = *(text(letters) for _ in range(3)), text('\\"\n, =')
            point = {"measurement": name, "tags": {"t": tag}, "fields": {"s": string, field: 2}}
            line = (
                make_line(**point)
                if is_v1
                else influxdb_client.Point.from_dict(point).to_line_protocol()
            )
            expected = [(name, "-", ARRIVAL, 2, {"t": tag})], []
            assert read(LineProtocol(1, field), line.encode()) == expected, line


def test_any_bytes_give_events_or_a_clear_error():
    pieces = [*(bytes([each]) for each in b'\\", =\n\0#i'), b'="', b"9" * 30, b"x" * 300]
    assert_events_or_clear_errors(parse, [*POINTS, b"\n".join(list(POINTS) * 5)], pieces)


async def test_the_v2_client(open_http):
    http, backend = await open_http(admin_key=KEY)

    def write():
        url = str(http.make_url(""))
        with influxdb_client.InfluxDBClient(url, KEY, org="any", enable_gzip=True) as client:
            assert (client.ping(), client.version()) == (True, "1.8.0")
            with client.write_api() as batching:
                for number in range(2500):
                    point = influxdb_client.Point("hit").tag("host", f"fe{number % 2}")
                    batching.write("any", record=point.field("value", 2).field("other", "x"))
            writer = client.write_api(SYNCHRONOUS)
            for precision in ("ns", "us", "ms", "s"):
                point = influxdb_client.Point("old").field("value", 1).time(MOMENT, precision)
                writer.write("any", record=point)
            with pytest.raises(ApiException) as refusal:
                writer.write("any", record=["good value=1", "bad"])
            assert refusal.value.status == 400
            assert refusal.value.message.startswith("partial write: line 2")
        with (
            influxdb_client.InfluxDBClient(url, "wrong", org="any") as client,
            pytest.raises(ApiException, match="unknown or revoked"),
        ):
            client.write_api(SYNCHRONOUS).write("any", record="never value=1")

    await asyncio.to_thread(write)
    assert await totals(backend, "event,host", stat="sum") == {
        ("hit", "fe0"): 2500, ("hit", "fe1"): 2500, ("old", "-"): 4, ("good", "-"): 1
    }  # fmt: skip
    old = await ask(backend, start="first", end="last", event="old", every="1s")
    assert (old["from"], old["series"][0]["values"]) == (MOMENT.isoformat(), [4])
    scrape = await http.get("/metrics", headers={"Authorization": f"Bearer {KEY}"})
    assert metrics(await scrape.text())["fields_not_kept_total influx"] == 2500


async def test_the_v1_client(open_http):
    http, backend = await open_http(admin_key=KEY)

    def write():
        client = influxdb.InfluxDBClient(
            http.host, http.port, "any", KEY, "any", gzip=True, headers={"X-Value-Field": "ms"}
        )
        assert client.ping() == "1.8.0"
        client.create_database("any")
        point = {"measurement": "hit", "tags": {"host": "a"}, "fields": {"ms": 2}, "time": MOMENT}
        for precision in (None, "n", "u", "ms", "s", "m", "h"):
            assert client.write_points([point] * 100, precision, batch_size=60)
        with pytest.raises(InfluxDBClientError, match="/v1/buckets"):
            client.query("SELECT * FROM hit")
        client.close()

    await asyncio.to_thread(write)
    answer = await ask(backend, start="first", end="last", every="1s", stat="sum")
    assert (answer["from"], answer["series"][0]["values"]) == (MOMENT.isoformat(), [1400])


async def test_each_form_of_a_key(aiohttp_client, backend):
    write, admin = await new_key(backend, "write"), await new_key(backend, "admin")
    http = await aiohttp_client(await application(backend))
    basic = "Basic " + b64encode(f"me:{write}".encode()).decode()
    for given, status in {
        f"Token {write}": 204, f"Token me:{write}": 204, f"Bearer {write}": 204, basic: 204,
        "Basic é": 401, "Token me:": 401,
    }.items():  # fmt: skip
        headers = {"Authorization": given}
        assert (await http.post("/write", data="m f=1", headers=headers)).status == status
    assert (await http.post(f"/write?u=me&p={write}", data="m f=1")).status == 204
    assert (await http.post(f"/write?u=me&p={admin}", data="m f=1")).status == 403
    assert (await http.post(f"/v1/events?p={write}", json={"event": "e"})).status == 401
    elsewhere = await http.get("/v1/series", headers={"Authorization": f"Token {admin}"})
    assert elsewhere.status == 401
    assert await totals(backend) == {"-": 5}


async def test_what_telegraf_needs(http, backend):
    created = await http.post("/query", data={"q": 'CREATE DATABASE "telegraf"'})
    assert await created.json() == {"results": [{"statement_id": 0}]}
    slow = {"name": "slow", "scopes": ["write"], "rate": 0.01}
    key = (await (await http.post("/v1/keys", json=slow)).json())["key"]
    body = gzip.compress(b"cpu,host=a usage=1\n")
    headers = {"Authorization": f"Token {key}", "Content-Encoding": "gzip"}
    assert (await http.post("/write?db=telegraf", data=body, headers=headers)).status == 204
    over = await http.post("/write?db=telegraf", data=body, headers=headers)
    assert (over.status, over.headers["Retry-After"]) == (503, "1")
    assert "requests a second" in (await over.json())["error"]
    assert await totals(backend) == {"a": 1}


async def test_a_resent_batch_counts_twice_unless_it_has_a_key(http, backend):
    once = {"Idempotency-Key": "k"}
    for _ in range(2):
        assert (await http.post("/write", data="twice f=1 5")).status == 204
        assert (await http.post("/write", data="once f=1 5\nbad", headers=once)).status == 400
    other = await http.post("/write?precision=s", data="once f=1 5\nbad", headers=once)
    assert other.status == 422
    for wrong in ("/api/v2/write?precision=h", "/write?precison=s"):
        assert "precision" in (await (await http.post(wrong, data="m f=1")).json())["message"]
    assert (await http.post("/write?precision=")).status == 204
    assert await totals(backend, "event") == {"twice": 2, "once": 1}
