"""The tiers finer than a quarter hour. None of them is read before the horizon."""

from dataclasses import replace
from typing import NamedTuple

from timebuckets.core.clock import DAY, HOUR, MINUTE
from timebuckets.sql.tiers import MINUTES, SECONDS, Tier

FIVE_MINUTES = Tier("FiveMinuteSummary", 5 * MINUTE, shortest_read=HOUR)

# A recent tier's view and TTL keep three hours more than is read. One of those hours lets a query
# work by a time that it learnt earlier, and the others allow for the clocks of a cluster.
OLDEST_STATE = HOUR
_SPARE = 3 * HOUR


class RecentTier(NamedTuple):
    """Every `now` is by ClickHouse's clock, which the view and the TTL go by."""

    tier: Tier
    reach: int

    def readable(self, now: int, horizon: int) -> Tier:
        return replace(self.tier, start=max(horizon, now - self.reach))

    def kept_since(self, now: int) -> int:
        return now - self.reach - _SPARE


RECENT_TIERS = (RecentTier(MINUTES, 8 * DAY), RecentTier(SECONDS, 6 * HOUR))
