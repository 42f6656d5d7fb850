import numpy as np
from numpy.testing import assert_allclose

from skbayes_latent.models.columns.levels import canonical_embedding, full_embedding

COUNTS = np.array([500.0, 1, 40, 40, 7])


def test_a_full_embedding_is_white_and_its_mean_gives_back_any_shares():
    embedding, shares = full_embedding(COUNTS), COUNTS / COUNTS.sum()
    assert_allclose(shares @ embedding, 0, atol=1e-12)
    assert_allclose(embedding.T * shares @ embedding, np.eye(4), atol=1e-12)
    other = np.array([0.1, 0.3, 0.0, 0.2, 0.4])
    assert_allclose(shares * (1 + embedding @ (other @ embedding)), other, atol=1e-12)


def test_many_levels_keep_the_contrast_that_other_columns_tell_apart():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(30, size=3000), rng.normal(size=30)
    whitened = rng.normal(size=(3000, 6))
    whitened[:, 2] = 0.6 * effects[codes] + 0.8 * whitened[:, 2]
    embedding = canonical_embedding(codes, 1.0 * np.bincount(codes), whitened, [])
    assert embedding.shape[1] <= 3
    assert abs(np.corrcoef(embedding[:, 0], effects)[0, 1]) > 0.97
