"""The time and the peak memory of work in this process."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil

T = TypeVar("T")

SAMPLING_SECONDS = 0.01


@dataclass(frozen=True)
class Cost:
    """What some work took."""

    seconds: float = 0.0
    peak_bytes: int = 0
    """The most resident memory of its process."""

    def __add__(self, later: "Cost") -> "Cost":
        return Cost(self.seconds + later.seconds, max(self.peak_bytes, later.peak_bytes))


def metered(work: Callable[[], T]) -> tuple[T, Cost]:
    """``work()`` and its cost. Memory is sampled, since the system's own peak spans all earlier work too."""
    process = psutil.Process()
    ended = threading.Event()
    peak = 0
    _return_free_memory()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(SAMPLING_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    try:
        return work(), Cost(time.perf_counter() - began, max(peak, process.memory_info().rss))
    finally:
        ended.set()


def memory_in_use() -> int:
    """The resident bytes of this process, without any garbage."""
    gc.collect()
    _return_free_memory()
    return int(psutil.Process().memory_info().rss)


def _return_free_memory() -> None:
    """glibc keeps what earlier work has freed, and it would count as this work's memory."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
