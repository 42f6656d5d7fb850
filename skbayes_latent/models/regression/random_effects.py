"""Each cluster's random intercept and slopes, and their covariance, for any outcome.

Given the effects, their covariance could hardly move where clusters are small or alike. So it moves
with them integrated out. For a normal outcome that is exact. For any other it takes a normal
approximation of the likelihood: the effects keep their normal scores, and Metropolis corrects the
step. In case the approximation is poor, the covariance then also moves given the effects.

A walker's `roots` hold each grouping's lower triangular R, whose R R' is the covariance.
"""

from types import SimpleNamespace

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian.effects import Blocks, nested_shifts
from skbayes_latent.models.regression import covariances
from skbayes_latent.models.regression.covariances import precision_of
from skbayes_latent.models.regression.problem import GRAM_FLOOR, Problem
from skbayes_latent.models.sampling.metropolis import accepted
from skbayes_latent.models.simd.lanes import WIDTH, taken

SPREAD_SCALE = 1.25
"""A standard deviation is half-Cauchy, with this many times one row's noise as its scale."""
SHARE = 0.2
"""Of the last step, in the warm-up's averages."""
RIDGE = 1e-5
"""A cluster may have fewer rows than effects."""
KEPT_SHARES = (-0.3, 0.8)
"""Where the approximation is not exact, a proposal keeps a share of the scores from this range."""


def start_effects(problem: Problem, parts: SimpleNamespace, rng: np.random.Generator) -> None:
    spreads = problem.outcome.scales.row_noise * np.exp(
        rng.normal(-0.5, 0.5, parts.roots.shape[:-1])
    )
    parts.roots[:] = spreads[..., None] * np.eye(spreads.shape[-1])


def gram_of(vectors: Floats) -> Floats:
    """Return the sum over effects and clusters of the products of any two of the `vectors`."""
    flat = np.ascontiguousarray(vectors).reshape(*vectors.shape[:2], -1)
    return flat @ flat.mT


class Absorbed:
    """What a grouping's effects could take up of a weighted matrix X. With Z their design:"""

    def __init__(self, problem: Problem, k: int, matrix: Floats, weights: Floats) -> None:
        assert problem.effects is not None
        effects = problem.effects
        slopes = [matrix[None, None, :, j] for j in problem.effects.columns]
        information = effects.information(k, weights[None, None, None], slopes)
        information += np.eye(effects.size)[..., None] * (RIDGE * information[0, 0, 0] + GRAM_FLOOR)
        self.information = np.broadcast_to(information, (WIDTH, *information.shape[1:])).copy("F")
        """Z'WZ"""
        self.sums = effects.collect(k, (matrix.T * weights)[None], slopes)[0]
        """Z'WX, shaped (column, effect, cluster)"""
        solved = np.linalg.solve(information[0].T, self.sums.T).T
        self.within = matrix - effects.spread(k, solved[None], slopes)[0].T
        self.between = np.tensordot(self.sums, solved, ((1, 2), (1, 2)))
        self.between += RIDGE**2 * np.diag(np.diagonal(self.between))

    def times(self, coef: Floats) -> Floats:
        return np.tensordot(self.sums.T, coef.T, 1).T

    def transposed(self, effects: Floats) -> Floats:
        return np.tensordot(self.sums.T, effects.T, ((0, 1), (0, 1))).T


class Approximation:
    """Each row's log likelihood as a parabola in its linear predictor, about its posterior mean.

    Its slope and curvature are posterior means too, which the warm-up averages and then holds.
    """

    def __init__(self, problem: Problem, parts: SimpleNamespace) -> None:
        self.centre = self.weights = self.correction = np.zeros(1)
        self.learn(problem, parts, 1.0)

    def learn(self, problem: Problem, parts: SimpleNamespace, share: float = SHARE) -> None:
        def averaged(old: Floats, values: Floats) -> Floats:
            mean = np.broadcast_to(values.mean(axis=0), values.shape)
            return np.asfortranarray(share * mean + (1 - share) * old)

        linear, noises = problem.linear(parts), problem.noises(parts)
        self.centre = averaged(self.centre, linear)
        weights = problem.masked(problem.outcome.information(linear, noises))
        self.weights = averaged(self.weights, weights)
        # The mean score, less that at the centre. This holds if y is drawn again, too.
        scores = problem.fit(linear, noises)[1] - problem.fit(self.centre, noises)[1]
        self.correction = averaged(
            self.correction,
            scores + _times(self.weights, (linear - self.centre).mean(axis=0, keepdims=True)),
        )


def _times(weights: Floats, values: Floats) -> Floats:
    if values.shape[1] == 1:
        return weights[:, 0] * values
    return np.einsum("wabn,wbn->wan", weights, values)


def draw_effects(
    problem: Problem, parts: SimpleNamespace, about: Approximation | None, rng: np.random.Generator
) -> None:
    """A normal outcome needs no approximation."""
    effects, linear = problem.effects, problem.linear(parts)
    assert effects is not None
    levels, slopes = effects.split(parts.levels), problem.slopes(parts.entries)
    for k in range(len(levels)):
        linear -= effects.spread(k, levels[k], slopes)
        _draw_grouping(problem, parts, k, linear, about, rng)
        if k + 1 < len(levels):
            linear += effects.spread(k, levels[k], slopes)
    for outer, inner, parents in effects.nestings:
        precisions = {k: precision_of(parts.roots[:, k]) for k in (outer, inner)}
        priors = [(each, -each[:, None] @ levels[k]) for k, each in precisions.items()]
        shifts = nested_shifts(parents, priors[0], priors[1], rng)
        levels[outer] += shifts
        levels[inner] -= taken(shifts, parents.groups)


def _draw_grouping(
    problem: Problem,
    parts: SimpleNamespace,
    k: int,
    rest: Floats,
    about: Approximation | None,
    rng: np.random.Generator,
) -> None:
    """`rest` is the linear predictor without this grouping's effects."""
    effects, noises, slopes = problem.effects, problem.noises(parts), problem.slopes(parts.entries)
    assert effects is not None
    levels, roots = effects.split(parts.levels)[k], parts.roots[:, k]
    centre, n_outputs = about.centre if about else rest, problem.outcome.n_outputs
    scores = problem.fit(centre, noises)[1]
    if about:
        weights = about.weights
        scores = scores + about.correction + _times(weights, centre - rest)
    else:
        weights = np.asfortranarray(problem.masked(problem.outcome.information(rest, noises)))

    def joined(values: Floats) -> Floats:
        """A cluster's effects on all outputs are one block."""
        return values.reshape((WIDTH, 1, -1, values.shape[3]), order="F")

    information = effects.information(k, weights, slopes)
    pulls = joined(effects.collect(k, scores, slopes))

    def blocks_at(own: Floats) -> Blocks:
        return Blocks(information, np.kron(precision_of(own), np.eye(n_outputs)).astype(float))

    def levels_at(blocks: Blocks, normals: Floats) -> Floats:
        return blocks.colour(blocks.whiten(pulls) + normals).reshape(levels.shape, order="F")

    def errors(own: Floats) -> Floats:
        """Return each cluster's log likelihood less its approximation."""
        moved = effects.spread(k, own, slopes)
        linear = rest + moved
        approximate = np.sum(moved * (scores - 0.5 * _times(weights, moved)), axis=1)
        return effects.clusterings[k].sums(problem.fit(linear, noises)[0] - approximate)

    scale = SPREAD_SCALE * problem.outcome.scales.row_noise
    logs: Floats | float
    luck = rng.standard_normal(pulls.shape[::-1]).T
    if not about:
        roots[:] = covariances.draw_integrated(roots, information, pulls, scale, rng)
        levels[:] = levels_at(blocks_at(roots), luck)
        return
    old, current = blocks_at(roots), errors(levels)
    normals = old.uncolour(joined(levels)) - old.whiten(pulls)
    for turn in [None, *range(1 - effects.size, effects.size)]:
        if turn is None:  # A long way, which is accepted if the approximation is good.
            new_roots = covariances.draw_integrated(roots, information, pulls, scale, rng)
            logs = 0.0
        else:
            new_roots, logs = covariances.propose(roots, information, pulls, scale, turn, rng)
        trial = levels_at(blocks_at(new_roots), normals)
        proposed = errors(trial)
        accept = accepted(logs + np.sum(proposed - current, axis=1), rng)
        for target, source in ((roots, new_roots), (levels, trial), (current, proposed)):
            target[accept] = source[accept]

    kept = rng.uniform(*KEPT_SHARES)
    trial = levels_at(blocks_at(roots), kept * normals + np.sqrt(1 - kept**2) * luck)
    np.copyto(levels, trial, where=accepted(errors(trial) - current, rng)[:, None, None])
    roots[:] = covariances.draw_given(roots, levels, scale, rng)
