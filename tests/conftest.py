import pytest
from threadpoolctl import threadpool_limits

from rfesvm.report.plotting import Plot


@pytest.fixture(autouse=True, scope="session")
def _limit_blas_threads():
    """Use one BLAS thread: idle ones busy-wait, which slows the other test processes."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def blank_figures(monkeypatch):
    """Draw one blank figure for all, since figures are slow and have their own tests."""
    monkeypatch.setattr(Plot, "files", Plot("blank", "", "", lambda axes: None).files)
