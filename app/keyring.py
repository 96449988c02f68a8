"""The keys that a running service honours, and how fast each is being used."""

import asyncio
import time
from contextlib import suppress

from timebuckets.core.errors import RateLimitedError, TimebucketsError, setting_hint
from timebuckets.keys import KEYS, live_keys, stored_digest
from timebuckets.settings import Settings
from timebuckets.sql.control.database import Database
from timebuckets.web.routes import Caller

REFRESH_SECONDS = 2
_SOONEST_REFRESH_SECONDS = 0.25
_LOOKUP_SECONDS = 5


class Keyring:
    """Other processes make and revoke keys too. While the database is away, the last list holds."""

    def __init__(self, database: Database | None, settings: Settings, own_token: str) -> None:
        self._database = database
        self._rate = settings.key_rate
        self._given = {stored_digest(own_token): Caller("command line", frozenset(["admin"]))}
        if settings.admin_key:
            admin = Caller("admin_key", frozenset(["admin"]), self._rate)
            self._given[stored_digest(settings.admin_key)] = admin
        self._callers = self._given
        self.callers = set(self._given.values())
        self._allowances: dict[Caller, tuple[float, float]] = {}  # requests left, and when
        self._refreshing = asyncio.Lock()
        self._refreshed = 0.0
        self.has_had_keys = bool(settings.admin_key)

    @property
    def has_live_keys(self) -> bool:
        return len(self._callers) > 1

    def known(self, digest: str) -> Caller | None:
        return self._callers.get(digest)

    async def look_up(self, digest: str) -> Caller | None:
        """A key that another process has only just made works at once."""
        await self.try_refresh(pause=_SOONEST_REFRESH_SECONDS)
        return self.known(digest)

    async def try_refresh(self, pause: float = 0) -> None:
        with suppress(TimebucketsError, TimeoutError):  # the workers say what is wrong
            async with asyncio.timeout(_LOOKUP_SECONDS):
                await self.refresh(pause)

    async def refresh(self, pause: float = 0) -> None:
        """Callers that wait together share one look, at least `pause` after the last."""
        asked = time.monotonic()
        if self._database is None:
            return
        await asyncio.sleep(self._refreshed + pause - asked)
        async with self._refreshing:
            if self._refreshed > asked:
                return
            self._refreshed = time.monotonic()
            async with self._database.transaction() as transaction:
                keys = await live_keys(transaction)
                self.has_had_keys = (
                    self.has_had_keys or bool(keys) or bool(await transaction.query(KEYS).count())
                )
            self._callers = self._given | {
                key.digest: Caller(
                    f"{key.id} ({key.name})", frozenset(key.scopes), key.rate or self._rate
                )
                for key in keys
            }
            live = self.callers = set(self._callers.values())
            self._allowances = {k: left for k, left in self._allowances.items() if k in live}

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.try_refresh()

    def spend(self, caller: Caller) -> None:
        """A token bucket that holds one second's requests."""
        if caller.rate is None:
            return
        now, most = time.monotonic(), max(1.0, caller.rate)
        left, then = self._allowances.get(caller, (most, now))
        left = min(most, left + (now - then) * caller.rate)
        self._allowances[caller] = left - (left >= 1), now
        if left < 1:
            raise RateLimitedError(
                f"this key may make {caller.rate:g} requests a second; send more events in each, "
                f"or raise the key's own rate or {setting_hint('key_rate')}"
            )
