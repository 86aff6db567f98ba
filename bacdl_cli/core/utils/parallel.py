"""Work through rows in blocks, on a capped number of threads.

Block edges never depend on the thread count and results come back in order, so neither do the sums.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, TypeVar

from threadpoolctl import threadpool_limits

from bacdl_cli.core.utils.limits import usable_cores as usable_cores

T = TypeVar("T")
U = TypeVar("U")

BLOCK_CELLS = 1 << 20

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_is_worker = ContextVar("is_worker", default=False)


@contextmanager
def threads(count: int | None = None) -> Iterator[None]:
    """Let ``parallel_map`` use ``count`` threads (default: every usable core), each with a serial BLAS."""
    count = count or usable_cores()
    pool = ThreadPoolExecutor(count) if count > 1 else None
    token = _pool.set(pool)
    try:
        with threadpool_limits(1):
            yield
    finally:
        _pool.reset(token)
        if pool:
            pool.shutdown(cancel_futures=True)


def parallel_map(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """``map``, on the threads of the enclosing ``threads`` block if there is one."""
    pool = _pool.get()
    items = list(items)
    if not pool or len(items) < 2:
        return list(map(function, items))
    futures = [pool.submit(copy_context().run, _in_pool, function, item) for item in items]
    try:
        # A thread of the pool must not wait for work that has not begun. It does that work itself.
        done = {at: function(items[at]) for at, future in enumerate(futures) if _is_worker.get() and future.cancel()}
        return [done[at] if at in done else future.result() for at, future in enumerate(futures)]
    finally:
        for future in futures:
            future.cancel()


def _in_pool(function: Callable[[T], U], item: T) -> U:
    _is_worker.set(True)
    return function(item)


def row_blocks(rows: int, width: int) -> list[slice]:
    """Slices that cover ``rows`` rows, each holding about ``BLOCK_CELLS`` cells of ``width`` a row."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all objects of a class, so that only one thread at a time can compute."""

        def __init__(self, function: Callable[..., object]) -> None:
            super().__init__(function)
            self.lock = nullcontext()
