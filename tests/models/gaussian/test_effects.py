"""The random-effects step against dense linear algebra."""

import numpy as np
from numpy.testing import assert_allclose

from skbayes_latent.models.gaussian.effects import Blocks, Clustering, nested_shifts, nestings


def positive_definite(rng, *shape):
    roots = rng.normal(size=(*shape, shape[-1])) * np.geomspace(0.1, 30, shape[-1])[:, None]
    return roots @ roots.mT


def test_blocks_solve_each_cluster_s_equations():
    rng = np.random.default_rng(0)
    information, precision = positive_definite(rng, 8, 5, 3), positive_definite(rng, 8, 3)
    blocks = Blocks(information.transpose(0, 2, 3, 1), precision)
    vectors, whole = rng.normal(size=(8, 2, 3, 5)), information + precision[:, None]
    expected = np.linalg.solve(whole, vectors.transpose(0, 3, 2, 1)).transpose(0, 3, 2, 1)
    assert_allclose(blocks.solve(vectors), expected, rtol=1e-7)
    assert_allclose(blocks.uncolour(blocks.colour(vectors)), vectors, rtol=1e-7)

    draws = blocks.draw(np.zeros((8, 4000, 3, 5)), rng)[0, ..., 0]
    scores = draws @ np.linalg.cholesky(whole[0, 0])
    assert_allclose(scores.T @ scores / 4000, np.eye(3), atol=4.5 * np.sqrt(2 / 4000))


def test_a_nested_shift_finds_the_priors_joint_mode():
    rng, parents = np.random.default_rng(1), Clustering(np.array([0, 0, 0, 1, 1]), 2)
    (outer, inner), effects = positive_definite(rng, 2, 8, 2), rng.normal(size=(8, 1, 2, 7))
    large, small = effects[..., :2], effects[..., 2:]
    shifts = nested_shifts(
        parents, (outer, -outer[:, None] @ large), (inner, -inner[:, None] @ small), None
    )
    pulls = parents.sums(inner[:, None] @ (small - shifts[..., parents.groups]))
    assert_allclose(outer[:, None] @ (large + shifts), pulls, rtol=1e-6)


def test_only_nested_groupings_have_parents():
    rows = np.arange(24)
    school, room, item = (
        Clustering(rows // 12, 2),
        Clustering(rows // 4, 6),
        Clustering(rows % 3, 3),
    )
    ((outer, inner, parents),) = nestings([room, item, school])
    assert (outer, inner, parents.groups.tolist()) == (2, 0, [0, 0, 0, 1, 1, 1])
