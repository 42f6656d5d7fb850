import matplotlib
import pytest
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Test workers already fill the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def short_runs():
    """Have regressions stop at the first adequate sample, as they do on a long table."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skbayes_latent.models.regression.fitting.WORK", 1.0)
        yield
