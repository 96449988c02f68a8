"""Ids such as Reports-17, by Hi-Lo: a process takes a block of numbers, and gives them out."""

import asyncio
from collections.abc import Iterator
from functools import partial

from timebuckets.sql.control.link import (
    ContentionError,
    Control,
    DuplicateError,
    Link,
    run,
    transact,
)

BLOCK = 20


async def _take_block(prefix: str, link: Link) -> range:
    await run(link, "raise_allocation", prefix, block=BLOCK)
    for (highest,) in await run(link, "read_allocation", prefix):
        return range(highest - BLOCK + 1, highest + 1)
    try:
        await run(link, "start_allocation", prefix, block=BLOCK)
    except DuplicateError:
        raise ContentionError("another process has just taken the first ids; try again") from None
    return range(1, BLOCK + 1)


class Keys:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._blocks: dict[str, Iterator[int]] = {}
        self._lock = asyncio.Lock()

    async def next_id(self, prefix: str) -> str:
        """Blocks are taken in transactions of their own, so a rollback never reuses a number."""
        async with self._lock:
            while (number := next(self._blocks.get(prefix, iter(())), None)) is None:
                block = await transact(self._control, "keys", partial(_take_block, prefix))
                self._blocks[prefix] = iter(block)
        return f"{prefix}-{number}"
