"""Work through rows in blocks, on a capped number of threads.

Block edges never depend on the thread count and results come back in order, so neither do the sums.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

from bacdl_cli.core.utils.resources import usable_cores as usable_cores

T = TypeVar("T")
U = TypeVar("U")

BLOCK_CELLS = 1 << 20

# A pool's own threads do not inherit this, so a map inside a map runs serially.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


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
    pool, items = _pool.get(), list(items)
    return list(pool.map(function, items) if pool and len(items) > 1 else map(function, items))


def row_blocks(rows: int, width: int) -> list[slice]:
    """Slices that cover ``rows`` rows, each holding about ``BLOCK_CELLS`` cells of ``width`` a row."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
