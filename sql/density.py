"""Which tiers of summaries are worth their space.

Where a series has few events a day, a fine tier has about as many rows as there are events. It then
saves a query nothing, and takes more space than they do.
"""

from collections.abc import Sequence
from itertools import accumulate

FEWEST_EVENTS = 10_000  # a smaller store keeps every tier

_EVENTS_TO_KEEP_A_ROW = 2  # a row of totals is larger than an event
_EVENTS_TO_ADD_A_ROW = 2.5  # more, so that a tier does not come and go


def tiers_worth_keeping(events: int, rows: Sequence[int], kept: int) -> int:
    """How many, from the coarsest. `rows` are those that each would have; `kept` exist now."""
    if events < FEWEST_EVENTS:
        return len(rows)
    return sum(
        events >= total * (_EVENTS_TO_KEEP_A_ROW if position < kept else _EVENTS_TO_ADD_A_ROW)
        for position, total in enumerate(accumulate(rows))
    )


def events_between_reviews(events: int) -> int:
    return max(FEWEST_EVENTS, events // 20)
