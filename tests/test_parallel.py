from contextlib import closing
from threading import Barrier, Event, get_ident

import pytest

from rfesvm.parallel import ThreadPool


def test_thread_pool_processes_each_item_once():
    with closing(ThreadPool(4)) as pool:
        for count in (0, 1, 3, 500):
            results = pool.map_unordered(lambda item: 2 * item, range(count))
            assert sorted(results) == [*range(0, 2 * count, 2)]


def test_thread_pool_runs_caller_and_workers_concurrently():
    barrier = Barrier(3, timeout=30)

    def wait_at_barrier(_):
        barrier.wait()
        return get_ident()

    with closing(ThreadPool(3)) as pool:
        thread_ids = set(pool.map_unordered(wait_at_barrier, range(3)))
    assert len(thread_ids) == 3
    assert get_ident() in thread_ids


def test_thread_pool_worker_error_propagates():
    caller_id, has_failed = get_ident(), Event()

    def raise_in_worker(_):
        if get_ident() != caller_id:
            has_failed.set()
            raise ZeroDivisionError
        has_failed.wait(30)

    with closing(ThreadPool(2)) as pool, pytest.raises(ZeroDivisionError):
        list(pool.map_unordered(raise_in_worker, range(2)))
