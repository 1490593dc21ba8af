"""Threads. Work is divided the same way for any number of them, so results are too."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from mlmissing.display.progress import progress
from mlmissing.errors import OptionError
from mlmissing.notes import option

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CELLS_IN_A_PART = 200_000
_threads = ContextVar("threads", default=CORES)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads inside the block: all cores for -1, no change for None."""
    if n_jobs is not None and not (hasattr(n_jobs, "__index__") and (n_jobs > 0 or n_jobs == -1)):
        raise OptionError(option("n_jobs", n_jobs) + " is not a number of threads, or -1 for all.")
    token = _threads.set(_threads.get() if n_jobs is None else CORES if n_jobs == -1 else n_jobs)
    try:
        yield
    finally:
        _threads.reset(token)


def available_threads() -> int:
    """How many threads the work at hand may use."""
    return _threads.get()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread inside the block.

    Its idle threads spin, which takes the cores from ours, and their number varies the last digits.

    Examples
    --------
    >>> import numpy as np
    >>> with single_threaded_blas():
    ...     float(np.ones(3) @ np.ones(3))
    3.0
    """
    # threadpoolctl's own `limit` costs a tenth of a small fit.
    threaded = [(blas, count) for blas in _blas() if (count := blas.get_num_threads()) != 1]
    for blas, _ in threaded:
        blas.set_num_threads(1)
    try:
        yield
    finally:
        for blas, count in threaded:
            blas.set_num_threads(count)


def share_out(work: Callable[[int], object], n_parts: int) -> None:
    """Call `work(part)` for each part, on threads that are kept ready for short jobs.

    Parameters
    ----------
    work
        Stores its own result. It gains from threads only while it is in a kernel.
    n_parts
        How many parts there are. Choose it from the data, never from the number of cores.

    Examples
    --------
    >>> done = []
    >>> share_out(done.append, 3)
    >>> sorted(done)
    [0, 1, 2]
    """
    parts, n_threads = iter(range(n_parts)), min(available := _threads.get(), n_parts)

    def take_parts() -> None:
        token = _threads.set(available // max(n_threads, 1))  # For parts that have parts.
        try:
            for part in parts:
                work(part)
        finally:
            deque(parts, maxlen=0)  # After an error or Ctrl-C, no thread starts another.
            _threads.reset(token)

    pool = _pool(os.getpid())
    try:
        others = [pool.submit(take_parts) for _ in range(n_threads - 1)]
    except (KeyboardInterrupt, SystemExit):
        # Interrupted while starting a thread, the pool loses track of it and Python cannot exit.
        _pool.cache_clear()
        deque(parts, maxlen=0)
        pool.shutdown(wait=False)
        raise
    take_parts()
    for other in others:
        if not other.cancel():
            other.result()


def share_range(work: Callable[[int, int], object], length: int, n_cells: int) -> None:
    """Call `work(start, stop)` over `range(length)`: in pieces on threads, if cells are many."""
    if (n_parts := min(length, n_cells // CELLS_IN_A_PART)) < 2:
        work(0, length)
    else:
        share_out(lambda k: work(length * k // n_parts, length * (k + 1) // n_parts), n_parts)


def map_threads(
    task: Callable[[T], R], items: Sequence[T], label: str, *, worthwhile: bool = True
) -> list[R]:
    """Run independent tasks side by side, in order, with a progress bar on long work.

    Parameters
    ----------
    task
        Is called with each item.
    items
        One for each task.
    label
        Names the progress bar.
    worthwhile
        False runs the tasks one by one. Those that are mostly Python only compete for the GIL.

    Returns
    -------
    list
        The results, in the order of the items.

    Examples
    --------
    >>> map_threads(abs, [-1, -2], "Sizes")
    [1, 2]
    """

    def alone(item: T) -> R:
        with threads(1):
            return task(item)

    n_threads = min(_threads.get(), len(items)) if worthwhile else 1
    with single_threaded_blas():
        if n_threads <= 1:
            return [task(item) for item in progress(items, label)]
        with ThreadPoolExecutor(n_threads) as pool:
            try:
                return list(progress(pool.map(alone, items), label, len(items)))
            finally:
                pool.shutdown(cancel_futures=True)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # One per process, since threads do not survive a fork.
    return ThreadPoolExecutor(CORES, thread_name_prefix=f"mlmissing-{process_id}")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers
