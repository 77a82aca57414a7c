import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def _limit_blas_threads():
    """Use one BLAS thread: idle ones busy-wait, which slows the other test processes."""
    with threadpool_limits(1):
        yield
