"""Stages of work that overlap."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_DEPTH = 2


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """Make the next few items on another thread while this one is in use. None is no item."""
    source, pool = iter(items), ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, source, None) for _ in range(_DEPTH))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, source, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
