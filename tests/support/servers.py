"""Database servers for tests: a private PostgreSQL, and a SQL Server if one is named."""

import importlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.processes import missing
from timebuckets.sql.odbc.address import parse_address
from timebuckets.sql.odbc.dialect import batches_of

MSSQL_URL = os.environ.get("TIMEBUCKETS_TEST_MSSQL")
SERVERS = ["postgresql", *(["mssql", "mssql_rcsi"] if MSSQL_URL else [])]
PASSWORD = "s3cret-word"


def load_odbc():
    try:
        return importlib.import_module("pyodbc")
    except ImportError:
        return missing("ODBC", "install postgresql unixodbc odbc-postgresql")


class Database:
    """A DBA's own access to a database, past the product."""

    def __init__(self, url):
        self.url = url
        self.name = urlsplit(url).path[1:]
        self.is_mssql = url.startswith("mssql")

    def connect(self, autocommit=True):
        pyodbc = load_odbc()
        text = parse_address(self.url).connection_string(pyodbc.drivers())
        return closing(pyodbc.connect(text, autocommit=autocommit))

    def sql(self, script, *parameters):
        rows = None
        with self.connect() as connection:
            for batch in batches_of(script):
                cursor = connection.execute(batch, *parameters)
                while True:
                    if cursor.description:
                        rows = [tuple(row) for row in cursor.fetchall()]
                    if not cursor.nextset():
                        break
        return rows

    def run_printed(self, script):
        """Runs a script as its server's own command-line client would."""
        if self.is_mssql:
            return self.sql(script.rpartition("SET NOEXEC ON;\nEND;")[2])
        psql = [PostgreSql.program("psql"), "-X", "-q", self.url]
        return subprocess.run(psql, input=script, text=True, check=True, capture_output=True)


class _Server:
    options = ()

    def create_database(self, template=None):
        name, admin = f"test_{uuid.uuid4().hex[:12]}", Database(self.url)
        source = f" TEMPLATE {template.name}" if template else ""
        admin.sql(f"CREATE DATABASE {name}{source}")
        for option in self.options:
            admin.sql(f"ALTER DATABASE {name} SET {option}")
        return Database(urlsplit(self.url)._replace(path=f"/{name}").geturl())

    @contextmanager
    def new_database(self, template=None):
        database = self.create_database(template)
        yield database
        Database(self.url).sql(self.DROP.format(database.name))


class SqlServer(_Server):
    url = MSSQL_URL
    DROP = "ALTER DATABASE {0} SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE {0}"

    def __init__(self, kind):
        """Retention needs snapshots. With `mssql_rcsi`, every read uses one, as on Azure."""
        rcsi = "ON" if kind == "mssql_rcsi" else "OFF"
        self.options = ["ALLOW_SNAPSHOT_ISOLATION ON", f"READ_COMMITTED_SNAPSHOT {rcsi}"]


class PostgreSql(_Server):
    DROP = "DROP DATABASE {0} WITH (FORCE)"

    @staticmethod
    def program(name):
        installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        return installed[-1] if installed else shutil.which(name)

    def __init__(self, parent=None, login="scram-sha-256", kept=None, **settings):
        """With a folder as `kept`, its databases are there again the next time."""
        self._kept = kept
        self._parent, self._login, self._settings = parent, login, settings

    def __enter__(self):
        has_driver = any("PostgreSQL" in name for name in load_odbc().drivers())
        if not (has_driver and self.program("initdb")):
            missing("PostgreSQL or its ODBC driver", "install postgresql unixodbc odbc-postgresql")
        folder = self._kept or tempfile.mkdtemp(prefix="timebuckets-postgresql-", dir=self._parent)
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._user = "postgres" if getattr(os, "geteuid", lambda: 1)() == 0 else None  # never root
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://admin:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        (self._folder / "password").write_text(PASSWORD)
        login = ("-U", "admin", "-A", self._login, "--pwfile", "password")
        if not (self._folder / "data").exists():
            self._run("initdb", "-D", "data", "-E", "UTF8", "--locale=C", "--no-sync", *login)
        settings = {"port": self.port, "listen_addresses": "127.0.0.1"} | self._settings
        with (self._folder / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
            file.write("unix_socket_directories = ''\n")
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_running():
            self.stop("fast" if self._kept else "immediate")
        if not self._kept:
            shutil.rmtree(self._folder)

    def is_running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    def _run(self, name, *arguments):
        command = [self.program(name), *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self, mode):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    @contextmanager
    def frozen(self):
        """Its sessions hang, and so do new connections."""
        stopped = [int((self._folder / "data" / "postmaster.pid").read_text().split()[0])]
        sessions = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
        with Database(self.url).connect() as own:
            os.kill(stopped[0], signal.SIGSTOP)
            try:
                time.sleep(0.5)  # for a session that is just starting to be listed
                stopped += [pid for (pid,) in own.execute(sessions).fetchall()]
                for pid in stopped:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGSTOP)
                yield
            finally:
                for pid in stopped:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGCONT)


only_postgresql = pytest.mark.parametrize("dba", ["postgresql"], indirect=True)

ADD_JOBS = """
INSERT INTO timebuckets.Job
    (in_process, kind, job_key, payload, max_attempts, backoff_seconds, queued_date, due_date)
SELECT {state}, 'job', gen_random_uuid(), 'null', 5, 10, '2020-01-01', '2020-01-01'
FROM generate_series(1, {count})
"""
