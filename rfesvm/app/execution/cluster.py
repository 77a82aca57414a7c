"""Use a Dask cluster as joblib's backend."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import parallel_config

from rfesvm.errors import InputError
from rfesvm.settings.keys import hide_credentials

CONNECT_TIMEOUT_SECONDS = 5
_LOOPBACK = "127.0.0.1"


@contextmanager
def open_cluster(address: str | None, n_local_workers: int) -> Iterator[None]:
    """Run parallel work on the scheduler at `address`, or on a new cluster if it is "local"."""
    if address is None:
        yield
        return
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            'cluster needs the dask extra. In the project directory: pip install ".[dask]"'
        ) from None

    with ExitStack() as stack:
        if address == "local":
            # Any client of a scheduler can run code on it. It serves HTTP even without a
            # dashboard, so `dashboard_address` is a loopback address too.
            cluster = LocalCluster(
                n_workers=n_local_workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot connect to a Dask scheduler at {hide_credentials(address)}. Write "
                "cluster=tcp://HOST:PORT for a running one, or cluster=local to start one."
            ) from error
        # A batch system may queue the workers for a long time.
        stack.enter_context(parallel_config(backend="dask", wait_for_workers_timeout=3600))
        yield
