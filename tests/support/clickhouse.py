"""ClickHouse for tests: the embedded engine, alone or behind a stand-in for its HTTP port."""

import importlib.util
import os
import re
import socket
import tempfile
import threading
import uuid
from base64 import b64decode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from support.processes import missing
from timebuckets.sql.clickhouse.address import parse_address

SERVER_URL = os.environ.get("TIMEBUCKETS_TEST_CLICKHOUSE")
PASSWORD = "p@ss word"
_TRANSPORT = (
    "query",
    "query_id",
    "session_id",
    "database",
    "wait_end_of_query",
    "client_protocol_version",
)


def need_engine():
    if not importlib.util.find_spec("chdb"):
        missing("chdb", "pip install '.[chdb]'")


@contextmanager
def client_of(location):
    import clickhouse_connect

    address = parse_address(location)
    place = {"interface": "chdb", "path": str(address.folder)} if address.folder else {}
    with clickhouse_connect.get_client(**place, **address.connection) as client:
        with suppress(Exception):
            client.command(f"USE {address.database}")
            client.database = address.database
        yield client


def sql(location, statement):
    """As a DBA would run it."""
    with client_of(location) as client:
        if (
            re.search(r"^\s*(SELECT|SHOW|EXPLAIN)", statement, re.M)
            and "INSERT" not in statement[:9]
        ):
            return client.query(statement, tz_mode="naive_utc").result_rows
        return client.command(statement)


@contextmanager
def database_on_server():
    name = f"test_{uuid.uuid4().hex[:12]}"
    url = urlsplit(SERVER_URL)._replace(path=f"/{name}").geturl()
    yield url
    cluster = os.environ.get("TIMEBUCKETS_TEST_CLUSTER")
    on_cluster = f"ON CLUSTER {cluster}" if cluster else ""
    sql(SERVER_URL, f"DROP DATABASE IF EXISTS {name} {on_cluster} SYNC")


@contextmanager
def cluster_of_one(folder, monkeypatch, offline_port=None):
    """The cluster's tables, less what needs Keeper: replication, and ON CLUSTER."""
    from timebuckets.sql.clickhouse import engine, schema

    with socket.create_server(("127.0.0.1", 0)) as reserved:  # by which the engine knows itself
        port = reserved.getsockname()[1]
        replicas = "".join(
            f"<replica><host>127.0.0.1</host><port>{each}</port></replica>"
            for each in filter(None, (port, offline_port))
        )
        shard = f"<shard><internal_replication>true</internal_replication>{replicas}</shard>"
        config = Path(f"{folder}.xml")
        config.write_text(
            f"<clickhouse><tcp_port>{port}</tcp_port>"
            f"<remote_servers><one>{shard}</one></remote_servers></clickhouse>"
        )
        real_words, real_connection = schema.words, engine.Engine._connection
        alone = {"on_cluster": "", "replicated": "", "replica": ""}
        options = {"chdb_options": {"config-file": str(config)}}
        monkeypatch.setattr(schema, "words", lambda *given: real_words(*given) | alone)
        monkeypatch.setattr(engine.Engine, "_connection", lambda *a: real_connection(*a) | options)
        monkeypatch.setenv("TIMEBUCKETS_CLUSTER", "one")
        yield f"chdb:{folder}"


class HttpFront(ThreadingHTTPServer):
    """`faults` holds, for each next insert of events: hang up "before" or "after", "proxy",
    or the number of an error to give. `fails_late` is text in statements that fail part way.
    """

    def __init__(self, folder, port=0, database="events"):
        import chdb

        super().__init__(("127.0.0.1", port), _Handler)
        self.connect = lambda: chdb.connect(str(folder))
        self._keeper = self.connect()
        self.faults, self.inserts, self.is_down, self.fails_late = [], 0, False, None
        self.url = f"clickhouse://admin:p%40ss%20word@127.0.0.1:{self.server_port}/{database}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._keeper.close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def do_POST(self):
        given, body = dict(parse_qsl(urlsplit(self.path).query)), self._body()
        if body[:11] == b"INSERT INTO" and b"FORMAT Arrow" in body[:500]:
            given["query"], _, body = body.partition(b"\n")
            given["query"] = given["query"].decode()
        is_insert = bool(re.match(r"INSERT INTO \S*TimedEvent.*FORMAT", given.get("query", "")))
        fault = self.server.faults.pop(0) if is_insert and self.server.faults else None
        self.server.inserts += is_insert
        if fault == "before" or self.server.is_down:
            return
        if fault == "proxy":
            self.send_error(502)
            return
        try:
            if b64decode(self.headers["Authorization"][6:]) != f"admin:{PASSWORD}".encode():
                raise RuntimeError("Code: 516. DB::Exception: admin: Authentication failed")
            if isinstance(fault, int):
                raise RuntimeError(f"Code: {fault}. DB::Exception: not now")
            if self.server.fails_late and self.server.fails_late in body:
                raise RuntimeError("Code: 241. DB::Exception: failed late")
            answer, code = self._run(given, body), None
        except Exception as error:
            answer, code = str(error).encode(), re.search(r"Code: (\d+)", str(error))[1]
        if b"failed late" in answer and given.get("wait_end_of_query") != "1":
            code = None  # the headers have gone by then
        if fault != "after":
            self.send_response(500 if code else 200)
            if code:
                self.send_header("X-ClickHouse-Exception-Code", code)
            self.send_header("Content-Length", len(answer))
            self.end_headers()
            self.wfile.write(answer)

    def _run(self, given, body):
        connection = self.server.connect()
        try:
            settings = [
                "{} = '{}'".format(name, value.replace("'", "''"))
                for name, value in given.items()
                if name not in _TRANSPORT
            ]
            if settings:
                connection.query(f"SET {', '.join(settings)}")
            with tempfile.NamedTemporaryFile() as file:
                statement = given.get("query") or body.decode()
                if body and "query" in given:
                    Path(file.name).write_bytes(body)
                    statement = statement.replace(" FORMAT ", f" FROM INFILE '{file.name}' FORMAT ")
                kind = re.search(r"FORMAT (\w+)\s*$", statement)
                return connection.query(statement, kind[1] if kind else "TabSeparated").bytes()
        finally:
            connection.close()
