"""Load on a running service, with a record of what it acknowledged."""

import http.client
import itertools
import threading
import time

from support.processes import wait_until


class Load:
    """Senders of numbered requests, which note what was acknowledged."""

    def __init__(self):
        self.numbers = itertools.count()
        self.acknowledged, self.unanswered = set(), set()

    @staticmethod
    def size(number):
        return (1, 3, 2000)[number % 3]

    def post(self, service, number):
        event = {"event": "e", "host": f"h{number % 5}", "tags": {"n": number}}
        events = [event | {"time": 1_600_000_000 + n * 977} for n in range(self.size(number))]
        try:
            status = service.post(events, key=f"request-{number}" if number % 2 else None)
        except (OSError, http.client.HTTPException):
            status = None
        (self.acknowledged if status == 200 else self.unanswered).add(number)
        return status == 200

    def run_until(self, service, end, seconds):
        """Senders go on until a request fails, or `end` has returned."""
        has_ended = threading.Event()

        def keep_sending():
            while not has_ended.is_set() and self.post(service, next(self.numbers)):
                pass

        senders = [threading.Thread(target=keep_sending) for _ in range(8)]
        before = len(self.acknowledged)
        for sender in senders:
            sender.start()
        try:
            wait_until(lambda: len(self.acknowledged) > before + 20)
            time.sleep(seconds)
            return end()
        finally:
            has_ended.set()
            for sender in senders:
                sender.join()

    def expected(self):
        return {str(number): self.size(number) for number in self.acknowledged}
