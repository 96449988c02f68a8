"""The installed command, in processes of its own."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from functools import partial
from urllib.parse import urlencode

import pytest

from support.backend import pairs
from support.fork_server import CAN_FORK, Fork, command

COMMAND = [sys.executable, "-m", "timebuckets"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def missing(what, remedy):
    """In CI a missing tool fails the run; elsewhere its tests are skipped."""
    message = f"{what} is missing: {remedy}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message, allow_module_level=True)


def _start(arguments, *, stdout, stderr, is_forked=CAN_FORK, prepare=None):
    """A fork first calls `prepare`, which may only save time: a new interpreter goes without."""
    arguments = list(map(str, arguments))
    if is_forked:
        return Fork(partial(command, prepare=prepare), *arguments, stdout=stdout, stderr=stderr)
    return subprocess.Popen([*COMMAND, *arguments], stdout=stdout, stderr=stderr, text=True)


def run(*arguments, **options):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = _start(arguments, stdout=stdout, stderr=stderr, **options)
        try:
            code = process.wait(120)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        done = subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


class Service:
    def __init__(self, *arguments, listen="127.0.0.1:0", stderr=None, **options):
        """With `is_forked=False` it starts and exits as a user's does, in a new interpreter."""
        arguments = ["serve", "--listen", listen, *arguments]
        self.process = _start(arguments, stdout=subprocess.PIPE, stderr=stderr, **options)

    def wait(self):
        self.banner = self.process.stdout.readline()
        assert " at http" in self.banner, "the service did not start"
        self.url = re.search(r" at (http\S+)", self.banner)[1]
        return self

    def request(self, path, body=None, headers=None, method=None):
        request = urllib.request.Request(self.url + path, body, headers or {}, method=method)
        try:
            with _DIRECT.open(request, timeout=60) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read()

    def post(self, events, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        return self.request("/v1/events", json.dumps(events).encode(), headers)[0]

    def ask(self, **query):
        status, body = self.request(f"/v1/buckets?{urlencode(pairs(query))}")
        assert status == 200, body
        return json.loads(body)

    def totals(self, by="host"):
        answer = self.ask(start="first", end="last", every="all", by=by)
        return {series["labels"][by]: series["values"][0] for series in answer["series"]}

    def stop(self):
        self.process.terminate()
        return self._reap()

    def kill(self):
        self.process.kill()
        self._reap()

    def _reap(self):
        code = self.process.wait(60)
        self.process.stdout.close()
        return code
