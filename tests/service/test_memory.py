"""Garbage must be freed even when too few objects are made to prompt a collection."""

import asyncio
import gc
import weakref

from timebuckets.service import memory


class Cycle:
    def __init__(self):
        self.itself = self


async def test_young_and_old_cycles_are_freed(monkeypatch):
    monkeypatch.setattr(memory, "_TICK_SECONDS", 0)
    usual, old = gc.get_threshold(), Cycle()
    gc.collect(1)
    collecting = asyncio.create_task(memory.keep_collecting())
    await asyncio.sleep(0)
    young, old = weakref.ref(Cycle()), weakref.ref(old)
    await asyncio.sleep(0)
    assert young() is None
    for _ in range(memory._TICKS_FOR_OLD):
        await asyncio.sleep(0)
    assert old() is None
    collecting.cancel()
    await asyncio.wait([collecting])
    assert gc.get_threshold() == usual
