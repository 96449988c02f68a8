"""/metrics, for Prometheus. No label holds a sender's text, so their number has a bound."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress

import prometheus_client as prometheus
from aiohttp import web

from timebuckets.backend.local import LocalBackend
from timebuckets.backend.upkeep import Load
from timebuckets.core.errors import TimebucketsError
from timebuckets.sql.control.queue import count_by_state
from timebuckets.web.routes import Route, actor_of

log = logging.getLogger("timebuckets.metrics")  # the manual gives this name

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_DATABASE_SECONDS = 3
_LOG_INTERVAL_SECONDS = 10


class Metrics:
    def __init__(self, backend: LocalBackend) -> None:
        self._backend = backend
        self._registry = prometheus.CollectorRegistry()
        self._next_log: dict[str, float] = {}
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=self._registry)
        self.load = Load()
        accepted = self.counter("events_accepted", "Events committed.")
        skipped = self.counter("events_skipped", "Events left out of a request that was stored.")
        not_kept = self.counter("fields_not_kept", "Fields that events had no place for.", "format")
        resends = self.counter("resends", "Bodies that came again and were stored once.", "format")
        self.expired = self.counter("events_expired", "Events that retention turned into totals.")
        self._refused = self.counter("requests_refused", "Requests refused or failed.", "code")
        commits = self._histogram("commit_seconds", "The time of each group commit.")
        queries = self._histogram("query_seconds", "The time of each query, with its wait.")
        self._jobs = self.gauge("jobs", "Rows in the queue.", "state")
        self._is_up = self.gauge("database_up", "1 if the database answered this scrape.")
        self._series = self.gauge("series", "Host-and-event pairs in the store.")
        self.gauge("series_limit", "The setting max_series.").set(backend.settings.max_series)
        buffer = backend.intake.buffer
        self.gauge("buffer_bytes", "Held for uncommitted events.").set_function(lambda: buffer.used)
        self.gauge("buffer_limit_bytes", "The setting max_buffer_bytes.").set(buffer.limit)
        self.gauge("queries", "Running or waiting.").set_function(lambda: backend.queries.admitted)

        lag = self.gauge("summary_lag_seconds", "Since the summaries last had no work waiting.")
        lag.set_function(backend.lag.seconds)

        def on_commit(events: int, seconds: float) -> None:
            accepted.inc(events)
            self.load.add(events)
            commits.observe(seconds)

        backend.intake.batcher.on_commit = on_commit
        backend.intake.on_skipped = skipped.inc
        backend.intake.on_not_kept = lambda label, fields: not_kept.labels(label).inc(fields)
        backend.intake.resends.on_resend = lambda label: resends.labels(label).inc()
        backend.queries.on_query = queries.observe

    def counter(self, name: str, meaning: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(name, meaning, labels, "timebuckets", registry=self._registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(name, meaning, labels, "timebuckets", registry=self._registry)

    def _histogram(self, name: str, meaning: str) -> prometheus.Histogram:
        return prometheus.Histogram(
            name, meaning, (), "timebuckets", registry=self._registry, buckets=_SECONDS
        )

    def watch_size(self, name: str, meaning: str, things: Sized) -> None:
        self.gauge(name, meaning).set_function(lambda: len(things))

    def watch_syslog(
        self, causes: Sequence[str]
    ) -> tuple[Callable[[int], None], Callable[[str, int], None]]:
        """What to call for messages that are received, and for those that are dropped."""
        received = self.counter("syslog_received", "Syslog messages read from the socket.")
        dropped = self.counter("syslog_dropped", "Syslog messages not stored.", "cause")
        by_cause = {cause: dropped.labels(cause) for cause in causes}

        def on_dropped(cause: str, messages: int) -> None:
            by_cause[cause].inc(messages)
            if messages and self._is_time_to_log(f"syslog {cause}"):
                log.warning("Dropped syslog messages: %s", cause, extra={"cause": cause})

        return received.inc, on_dropped

    def _is_time_to_log(self, topic: str) -> bool:
        now = time.monotonic()
        if now < self._next_log.get(topic, 0):
            return False
        self._next_log[topic] = now + _LOG_INTERVAL_SECONDS
        return True

    def note_refusal(self, error: TimebucketsError, request: web.Request | None = None) -> None:
        """The log gets a sample of each cause, without the message, which may quote a sender."""
        self._refused.labels(error.code).inc()
        if self._is_time_to_log(error.code):
            facts: dict[str, object] = {"code": error.code, "status": error.status}
            if request is not None:
                resource = request.match_info.route.resource
                facts |= {"method": request.method, "route": resource and resource.canonical}
                facts |= {"caller": actor_of(request), "remote": request.remote}
            log.info("Refused a request: %s", error.code, extra=facts)

    async def _ask_database(self) -> None:
        try:
            async with asyncio.timeout(_DATABASE_SECONDS):
                await self._backend.store.ping()
                self._is_up.set(1)
                if self._backend.has_documents:
                    for state, jobs in (
                        await count_by_state(self._backend.store.control())
                    ).items():
                        self._jobs.labels(state).set(jobs)
        except (TimebucketsError, TimeoutError):
            self._is_up.set(0)
            self._jobs.clear()

    async def _count_series(self) -> None:
        """While the database is away or slow, the last count stands."""
        with suppress(TimebucketsError, TimeoutError):
            async with asyncio.timeout(_DATABASE_SECONDS):
                self._series.set(await self._backend.intake.batcher.count_series())

    def routes(self) -> list[Route]:
        async def scrape(_: web.Request) -> web.Response:
            await asyncio.gather(self._ask_database(), self._count_series())
            body = prometheus.generate_latest(self._registry)
            return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})

        return [Route("GET", "/metrics", "read", scrape)]
