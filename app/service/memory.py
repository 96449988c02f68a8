"""When the service's process collects garbage, and what it keeps for reuse."""

import asyncio
import gc
from itertools import count

# Requests that wait for their commit are no garbage, and the default of 700 walks them all often.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_TICK_SECONDS = 0.2
_TICKS_FOR_MIDDLE_AGED, _TICKS_FOR_OLD = 5, 150
_REUSED_BYTES = 8 * 2**20


def reuse_freed_blocks() -> None:
    """glibc keeps freed blocks up to the size of the largest so far; see mallopt(3).

    Without this, the system takes back each commit's scratch memory, and clears it for the next.
    """
    bytes(_REUSED_BYTES)


async def keep_collecting() -> None:
    """By the clock rather than by count, since a few objects in a cycle may hold a large answer."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        for tick in count(1):
            await asyncio.sleep(_TICK_SECONDS)
            is_old_due = tick % _TICKS_FOR_OLD == 0
            gc.collect(2 if is_old_due else 1 if tick % _TICKS_FOR_MIDDLE_AGED == 0 else 0)
    finally:
        gc.set_threshold(*usual)
