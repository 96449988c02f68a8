"""The installed command, in processes of its own."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from urllib.parse import urlencode

import pytest

from support.backend import pairs

COMMAND = [sys.executable, "-m", "timebuckets"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def missing(what, remedy):
    """In CI a missing tool fails the run; elsewhere its tests are skipped."""
    message = f"{what} is missing: {remedy}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message, allow_module_level=True)


def run(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


class Service:
    def __init__(self, *arguments, listen="127.0.0.1:0", **options):
        command = [*COMMAND, "serve", "--listen", listen, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)

    def wait(self):
        self.banner = self.process.stdout.readline()
        assert " at http" in self.banner, "the service did not start"
        self.url = re.search(r" at (http\S+)", self.banner)[1]
        return self

    def request(self, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body, headers or {})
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
