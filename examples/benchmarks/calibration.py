"""Do the regressor's and the classifier's intervals mean what they say? Simulations of known truth.

    python examples/benchmarks/calibration.py [ranks | predictions | coverage] [--replicates N]
    python examples/benchmarks/calibration.py coverage --only logistic "weak interaction"

The tests run small versions of each. The imputer's are in pooled.py.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from pooled import complete_cases, correlated, covers, hide_by_outcome
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianMissingClassifier, BayesianMissingRegressor
from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.outcomes.logistic import Logistic
from skbayes_latent.models.outcomes.normal import Normal
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.regression import priors
from skbayes_latent.models.regression.designs import PlainDesign
from skbayes_latent.models.regression.formulas import FormulaDesign
from skbayes_latent.models.regression.gap_step import GapStep
from skbayes_latent.models.regression.matrix import ModelMatrix, Standard
from skbayes_latent.models.regression.move import Completion, RegressionMove
from skbayes_latent.models.regression.problem import Problem, RandomEffects
from skbayes_latent.models.regression.table_chain import LearnedTable
from skbayes_latent.models.sampling.driver import Plan, Sampling, sample
from skbayes_latent.models.simd.lanes import WIDTH
from skbayes_latent.models.table.censoring import Censoring
from skbayes_latent.models.table.mixture import as_mixture
from skbayes_latent.models.table.model import TableModel
from skbayes_latent.models.table.move import Encoded

# Ranks. Parameters drawn from the prior are one more draw from the posterior of the data that they
# give, so their rank among independent walkers is uniform.

N_ROWS, N_RANKED = 50, 7
COEF, INTERCEPT = np.array([1.0, -0.05, 20.0, 0.0]), 3.0
UNITS = np.array([1.0, 10.0, 0.05, 2.0])


def _ridge_coefficients(size, rng):
    """The intercept and the noise have invariant priors, so 0 and 1 serve for them."""
    r2 = rng.beta(0.5, 0.5)
    return rng.normal(size=size) * np.sqrt(r2 / (1 - r2) / size)


def _rows(size, rng):
    """Draw a covariance from the table model's prior. Its mean and level are all but invariant."""
    freedom = size * (1 + np.exp(rng.logistic()))
    covariance = stats.invwishart.rvs(freedom, freedom * np.eye(size), random_state=rng)
    X = rng.multivariate_normal(np.zeros(size), covariance, N_ROWS, check_valid="ignore")
    return X, np.linalg.inv(covariance)


def _last_draws(X, y, design, standard, outcome, prior, rng, effects=None):
    """Run the whole sampler, on columns that are not standardised. It learns their Gaussian too."""
    size, numeric = X.shape[1], np.zeros(X.shape[1], dtype=bool)
    encoding = indicator_encoding(describe_columns(X, numeric), numeric)
    scales = encoding.scales._replace(origins=np.zeros(size), units=np.ones(size))
    encoding = encoding._replace(scales=scales)
    first = as_mixture(
        np.zeros((1, size)), np.diag(np.nanvar(X, axis=0) ** -1)[None], encoding.levels
    )
    table = Predictive(TableModel(encoding, first, first))
    problem = Problem(ModelMatrix(design, standard, X), y, outcome, prior, effects)
    step, none = (
        GapStep(table, Query(X), problem),
        Censoring(np.zeros(0, np.intp), np.zeros((len(X), 0, 2))),
    )
    chain = LearnedTable(
        table, Encoded(step.gaps.batch, encoding, 0, none, numeric), step.gaps.batch, 1
    )
    chain.limit = 1e6
    move = RegressionMove(Completion(step, chain), None, 64 if effects else 24)
    result = sample(move, Plan(N_RANKED, 1, 1, width=WIDTH), Sampling(int(rng.integers(2**31))))
    draws = {name: each[:, 0].reshape(N_RANKED, -1) for name, each in result.draws.items()}
    precisions = result.models[0].table.packs.precisions[0, 0, ..., :N_RANKED]
    return draws | {
        "tie": precisions[0, 1, :, None] / np.sqrt(precisions[0, 0] * precisions[1, 1])[:, None]
    }


def _ranks(draws, precision, **truths):
    truths["tie"] = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    return np.concatenate([(draws[name] < truth).sum(axis=0) for name, truth in truths.items()])


def _unscaled(size, intercept):
    return Standard(np.arange(size), np.zeros(size), np.ones(size), intercept)


def regressor_ranks(rng, formula="a + b + c"):
    (X, precision), standard = _rows(3, rng), _unscaled(3, True)
    design, coef = (
        FormulaDesign.learn(formula, list("abc"), [None] * 3, X),
        _ridge_coefficients(3, rng),
    )
    y = design.matrix(X) @ coef + rng.normal(size=N_ROWS)
    gappy = hide_by_outcome(rng, X, y)
    draws = _last_draws(gappy, y, design, standard, Normal(), priors.Ridge(standard), rng)
    return _ranks(draws, precision, coef=[0.0, *coef], noise=1.0)


def _random_effects(rng, terms, outcome, counts, slopes):
    """Return nested groupings, covariances from their prior, and what their effects add."""
    design, covariances, shifts = np.c_[np.ones(N_ROWS), terms[:, list(slopes)]], [], 0.0
    clusterings, size = [Clustering(np.arange(N_ROWS) % n, n) for n in counts], design.shape[1]
    for each in clusterings:
        spreads = 1.25 * outcome.scales.row_noise * np.abs(rng.standard_cauchy(size))
        correlations = np.where(np.eye(size), 1, rng.uniform(-1, 1))  # for up to two effects
        root = spreads[:, None] * np.linalg.cholesky(correlations)
        own = rng.normal(size=(outcome.n_outputs, each.n_groups, size)) @ root.T
        shifts += np.vecdot(own[:, each.groups], design)
        covariances.append(root @ root.T)
    effects = RandomEffects(clusterings, np.array(slopes, dtype=np.intp))
    return effects, np.array(covariances), shifts


def classifier_ranks(rng, n_classes=2, n_groups=(), slopes=()):
    """It has no intercept, whose wide prior would leave most data sets a single class."""
    (X, precision), outcome = _rows(2, rng), Logistic(n_classes)
    standard, design = _unscaled(2, False), PlainDesign.of([1, 1], np.zeros(2, dtype=bool))
    prior = priors.Auto(X, design.families, standard, 3, outcome.scales, 2)
    spreads = rng.uniform(*prior.limits) / np.sqrt(rng.chisquare(priors.TAILS, 2) / priors.TAILS)
    truths = {"coef": spreads * rng.normal(size=(n_classes - 1, 2))}
    linear, effects = truths["coef"] @ X.T, None
    if n_groups:
        effects, truths["covariances"], shifts = _random_effects(rng, X, outcome, n_groups, slopes)
        linear += shifts
    y = outcome.draw(linear, None, rng)
    gappy = np.where(rng.random(X.shape) < 0.2 + 0.2 * (y[:, None] > 0), np.nan, X)
    draws = _last_draws(gappy, y, design, standard, outcome, prior, rng, effects)
    draws["length"] = np.linalg.norm(draws["coef"], axis=1, keepdims=True)
    truths = {name: each.ravel() for name, each in truths.items()}
    return _ranks(draws, precision, **truths, length=np.linalg.norm(truths["coef"]))


RANKED = {
    "regressor": regressor_ranks,
    "formula": partial(regressor_ranks, formula="a * b"),
    "two classes": classifier_ranks,
    "three classes": partial(classifier_ranks, n_classes=3),
    "clusters": partial(classifier_ranks, n_groups=[8]),
    "slopes": partial(classifier_ranks, n_groups=[8], slopes=[0]),
    "nested": partial(classifier_ranks, n_groups=[4, 12]),
}


def rank_p_values(ranks, n_data_sets, seed=0):
    """Return a chi-squared p-value for uniform ranks of each quantity."""
    rng = np.random.default_rng(seed)
    every = np.transpose([ranks(rng) for _ in range(n_data_sets)])
    counts = [np.bincount(each, minlength=N_RANKED + 1) for each in every]
    return stats.chisquare(counts, axis=1).pvalue


def regressor_coverage(n_data_sets, seed=0, **options):
    """Return the coverage of 95% intervals on normal data: one row a data set."""
    rng, truth, rows = np.random.default_rng(seed), [INTERCEPT, *COEF], []
    for _ in range(n_data_sets):
        X = correlated(rng, 400, 4) * UNITS + [0, 50, 1, -3]
        y = INTERCEPT + X @ COEF + rng.normal(size=400)
        train, new = hide_by_outcome(rng, X[:200], y[:200]), X[200:]
        # A new row's y is unknown, so its gaps cannot be allowed to depend on it.
        new[rng.random(new.shape) < 0.3] = np.nan
        incomplete = np.isnan(new).any(axis=1)
        model = BayesianMissingRegressor(random_state=rng, **options).fit(train, y[:200])
        table = model.summary().iloc[:-1]
        ours = covers(table["lower"], table["upper"], truth)
        predictions = covers(*model.predict_interval(new[incomplete]), y[200:][incomplete])
        rows.append([*ours, predictions.mean(), *complete_cases(train, y[:200], truth)])
    names = ["intercept", "x0", "x1", "x2", "x3"]
    return pd.DataFrame(rows, columns=[*names, "predictions", *(f"{n}, complete" for n in names)])


# Coverage. Each study follows one term, through gaps that depend on y.


class Trial(NamedTuple):
    model: BayesianMissingRegressor | BayesianMissingClassifier
    full: pd.DataFrame
    gappy: list[str]
    y: np.ndarray
    term: str
    truth: float


def _columns(rng, n_rows, size):
    return pd.DataFrame(correlated(rng, n_rows, size)).add_prefix("x")


def one_slope(rng, shape, noise, n_rows=400):
    X = _columns(rng, n_rows, 3).assign(x0=lambda table: shape(table["x0"]))
    y = X @ [0.6, 0.4, -0.3] + noise(X["x0"], rng)
    return Trial(BayesianMissingRegressor(), X, ["x0"], y, "x0", 0.6)


def one_effect_among_many(rng, n_rows=240, size=16):
    X = _columns(rng, n_rows, size).assign(treated=1.0 * (rng.random(n_rows) < 0.5))
    y = 0.6 * X["treated"] + rng.normal(size=n_rows)
    return Trial(BayesianMissingRegressor(), X, ["x0", "x1"], y, "treated", 0.6)


def weak_interaction(rng, n_rows=400, size=6):
    X = _columns(rng, n_rows, size)
    y = 0.25 * X.sum(axis=1) + 0.2 * X["x0"] * X["x2"] + rng.normal(size=n_rows)
    return Trial(BayesianMissingRegressor(formula=". + x0:x2"), X, list(X), y, "x0:x2", 0.2)


def logistic(rng, n_rows=500):
    X = _columns(rng, n_rows, 3)
    X = X.assign(x0=np.exp(0.7 * X["x0"]), x2=X["x2"] > 0.4)
    y = rng.random(n_rows) < expit(0.7 * X["x0"] + 0.4 * X["x1"] + 0.6 * X["x2"] - 1.5)
    return Trial(BayesianMissingClassifier(), X.astype({"x2": object}), ["x0", "x2"], y, "x0", 0.7)


def _normal(x, rng):
    return rng.normal(size=len(x))


STUDIES = {
    "lognormal predictor": partial(one_slope, shape=np.exp, noise=_normal),
    "mostly zero predictor": partial(one_slope, shape=lambda z: 2 * z.clip(0), noise=_normal),
    "heavy-tailed noise": partial(
        one_slope, shape=np.asarray, noise=lambda x, rng: 0.6 * rng.standard_t(3, len(x))
    ),
    "skewed noise": partial(
        one_slope, shape=np.asarray, noise=lambda x, rng: rng.exponential(size=len(x))
    ),
    "uneven noise": partial(
        one_slope, shape=np.asarray, noise=lambda x, rng: 0.8 * np.exp(0.4 * x) * _normal(x, rng)
    ),
    "one effect among many": one_effect_among_many,
    "weak interaction": weak_interaction,
    "logistic": logistic,
}


def replicate(study, n_replicates, seed=0):
    """Return the term's error, posterior sd and coverage: one row a replicate."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n_replicates):
        model, full, gappy, y, term, truth = study(rng)
        hidden = np.isnan(hide_by_outcome(rng, np.zeros(full.shape), np.asarray(y, dtype=float)))
        model.set_params(random_state=rng).fit(full.mask(hidden & full.columns.isin(gappy)), y)
        mean, sd, lower, upper = model.summary().loc[term, ["mean", "sd", "lower", "upper"]]
        rows.append([truth, mean - truth, sd, lower <= truth <= upper, model.converged_])
    return pd.DataFrame(rows, columns=["truth", "bias", "sd", "coverage", "converged"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["ranks", "predictions", "coverage"])
    parser.add_argument("--replicates", type=int, help="default: 1,000, and 300 for coverage")
    parser.add_argument("--only", nargs="+", default=[*RANKED, *STUDIES])
    arguments = parser.parse_args()
    parts, count, only = arguments.parts, arguments.replicates, arguments.only
    for name in (name for name in RANKED if "ranks" in parts and name in only):
        p_values = rank_p_values(RANKED[name], count or 1000)
        print(f"{name}: p-values of uniform ranks", p_values.round(3), flush=True)
    if "predictions" in parts:
        print("normal data", regressor_coverage(count or 1000).mean().round(3).to_dict())
    for name in (name for name in STUDIES if "coverage" in parts and name in only):
        table = replicate(STUDIES[name], count or 300)
        scores = table.mean().to_dict() | {"spread of estimates": table["bias"].std()}
        print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in scores.items()), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
