import matplotlib
import pytest
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Test workers already fill the cores."""
    with threadpool_limits(1):
        yield
