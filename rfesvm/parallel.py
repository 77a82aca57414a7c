"""Run work in parallel: on threads, or through joblib on processes or a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from joblib import Parallel, ParallelBackendBase, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from rfesvm.core.backend import Parallelism

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_on_cluster() -> bool:
    """Whether joblib's active backend is a distributed or third-party one, such as Dask's."""
    return type(get_active_backend()[0]).__module__ != ParallelBackendBase.__module__


def run_jobs(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    parallelism: Parallelism,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order of completion."""
    # Name the backend: inside another joblib job, the default silently becomes threads.
    local_backend = "threading" if parallelism == "threads" else "loky"
    parallel = Parallel(
        n_jobs=effective_n_jobs(n_jobs),
        backend=None if is_on_cluster() else local_backend,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
    )
    results: Iterator[Result] = parallel(delayed(function)(item) for item in items)
    return results


class ThreadPool:
    """The calling thread and `n_threads - 1` worker threads, for tasks of milliseconds.

    `joblib.Parallel` polls every 10 ms and leaves the calling thread idle.
    """

    def __init__(self, n_threads: int) -> None:
        self._n_workers = n_threads - 1
        self._executor = ThreadPoolExecutor(n_threads)  # starts its threads on demand
        self._pending: deque[Any] = deque()

    def close(self) -> None:
        """Discard the pending items, and do not wait for the running ones."""
        self._pending.clear()
        self._executor.shutdown(wait=False)

    def map_unordered(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order of completion."""
        self._pending = pending = deque(items)
        results: deque[Result] = deque()

        def process_next() -> bool:
            try:
                item = pending.popleft()
            except IndexError:
                return False
            results.append(function(item))
            return True

        def process_all() -> None:
            while process_next():
                pass

        futures = [self._executor.submit(process_all) for _ in range(self._n_workers)]
        while process_next():
            while results:
                yield results.popleft()
        for future in futures:
            future.result()
        yield from results
