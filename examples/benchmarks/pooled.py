"""Do analyses of the imputer's completions come out right?

    python examples/benchmarks/pooled.py [mixed | columns | clusters | analyses] [--replicates N]
    python examples/benchmarks/pooled.py columns --only count "rare yes/no"

`mixed` scores the relations that completions of real tables keep. The rest are simulations:
`columns` has one for each kind of column, `clusters` those with `groups=` or a detection limit, and
`analyses` whole regressions with interactions. The tests run small versions of them.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import tables
from scipy import optimize, stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianImputer, pool

CLEAR_CORRELATION, COMMON_LEVEL = 0.2, 0.02
UNUSED_DRAWS = {"n_walkers": 4, "n_draws": 1}
"""Completions of the fitted table have walkers of their own, so a study need not store many."""


def correlated(rng, n_rows, size):
    covariance = 0.6 ** np.abs(np.subtract.outer(range(size), range(size)))
    return rng.normal(size=(n_rows, size)) @ np.linalg.cholesky(covariance).T


def hide_by_outcome(rng, X, y):
    """Hide 30% of the cells, most of them where y is large."""
    chance = 0.6 * expit(2 * stats.zscore(y))
    return np.where(rng.random(X.shape) < chance[:, None], np.nan, X)


def covers(lower, upper, truth):
    return (np.asarray(lower) <= np.asarray(truth)) & (np.asarray(truth) <= np.asarray(upper))


def complete_cases(design, y, truth, family=sm.OLS):
    keep = ~np.isnan(design).any(axis=1)
    if keep.sum() <= len(truth):
        return np.full(len(truth), np.nan)
    return covers(*fit_quietly(family, y[keep], design[keep]).conf_int().T, truth)


def fit_quietly(family, y, design):
    model = family(y, sm.add_constant(design))
    return model.fit() if family is sm.OLS else model.fit(disp=False)


def correlations(table, full):
    """Correlate ranks and the indicators of `full`'s common levels, between different columns."""
    parts = {}
    for name in full:
        if full[name].dtype != "category":
            parts[name, ""] = table[name].rank()
        elif full[name].cat.ordered:
            parts[name, ""] = table[name].cat.codes
        else:
            shares = full[name].value_counts(normalize=True)
            common = shares.index[shares >= COMMON_LEVEL]
            parts |= {(name, level): table[name] == level for level in common}
    owners = pd.factorize(np.array([name for name, _ in parts]))[0]
    matrix = pd.DataFrame(parts).astype(float).corr().fillna(0.0).to_numpy()
    return matrix[owners[:, None] > owners]


def mixed_scores(full, share=0.3, seed=0):
    """`kept` is the slope of the completions' correlations on the full table's clear ones."""
    hidden, start = tables.hide_at_random(full, share, seed), time.perf_counter()
    gappy = full.mask(hidden)
    imputer = BayesianImputer(random_state=seed).fit(gappy)
    completions, seconds = imputer.sample_imputations(gappy, 5), time.perf_counter() - start
    true = correlations(full, full)
    found = np.mean([correlations(each, full) for each in completions], axis=0)
    weights = np.where(np.abs(true) >= CLEAR_CORRELATION, true, 0.0)
    is_wrong = imputer.transform(gappy).to_numpy() != full.to_numpy()
    return {
        "kept": weights @ found / (weights @ true),
        "wrong levels": is_wrong[hidden & (full.dtypes == "category").to_numpy()].mean(),
        "seconds": seconds,
    }


def least_squares(y, *columns):
    """Return the first column's coefficient, its variance, and the degrees of freedom."""
    design = np.array([*columns, np.ones(len(y))], dtype=float).T
    fit = sm.OLS(np.asarray(y, dtype=float), design).fit()
    return fit.params[0], fit.bse[0] ** 2, fit.df_resid


def logistic(y, *columns):
    design = np.array([*columns, np.ones(len(y))], dtype=float).T
    fit = sm.Logit(np.asarray(y, dtype=float), design).fit(disp=False)
    return fit.params[0], fit.bse[0] ** 2, np.inf


def hide_rising(column, cause, rng, share=0.3):
    """Hide a share of the column: next to none where `cause` is lowest, and most where highest."""
    return column.mask(rng.random(len(column)) < 2 * share * cause.rank(pct=True))


class Study(NamedTuple):
    simulate: Callable
    """From a generator to a full table, the same with gaps, and the imputer's arguments."""
    analyse: Callable
    """From a table to an estimate, its variance, and the degrees of freedom."""
    truth: float


def replicate(study, n_replicates, seed=0, n_imputations=20, **options):
    """Return the pooled estimate and 95% interval of each data set, beside the full data's."""
    rows = []
    for rng in np.random.default_rng(seed).spawn(n_replicates):
        full, gappy, arguments = study.simulate(rng)
        imputer = BayesianImputer(random_state=rng, **UNUSED_DRAWS | arguments | options)
        imputer.fit(gappy)
        estimates, variances, df = np.transpose(
            [study.analyse(each) for each in imputer.sample_imputations(gappy, n_imputations)]
        )
        pooled = pool(estimates, variances, df[0]).iloc[0]
        estimate, variance, freedom = study.analyse(full)
        width = 2 * stats.t.ppf(0.975, freedom) * np.sqrt(variance)
        rows.append(
            [*pooled[["estimate", "lower", "upper"]], estimate, width, estimates.std(ddof=1)]
        )
    return pd.DataFrame(
        rows, columns=["estimate", "lower", "upper", "full", "full width", "between"]
    )


def verdict(results, truth):
    """The bias is taken against the full data's estimates, which removes most of its noise.

    `width` is 1 for intervals as wide as the estimates' own spread calls for.
    """
    shifts = results["estimate"] - results["full"]
    return {
        "truth": truth,
        "bias": shifts.mean(),
        "its error": shifts.sem(),
        "coverage": covers(results["lower"], results["upper"], truth).mean(),
        "width": (results["upper"] - results["lower"]).mean() / (3.92 * results["estimate"].std()),
    }


def _skewed(score, rng):
    return np.exp(0.7 * score)


def _mostly_zero(score, rng):
    return np.where(score > 0.5, rng.gamma(3, 0.6, len(score)), 0.0)


def _count(score, rng):
    return rng.poisson(np.exp(0.3 + 0.5 * score)).astype(float)


def _ordered(score, rng):
    return pd.cut(score, [-np.inf, -1, -0.2, 0.5, 1.4, np.inf], labels=range(5))


def _yes_no(score, rng, cut=0.2):
    return pd.Categorical(1 * (score > cut))


def _unordered(score, rng):
    appeal = np.outer(score, [0, 1, -1, 0.4]) + rng.gumbel(size=(len(score), 4))
    return pd.Categorical(appeal.argmax(axis=1))


def _terms(x):
    """Return a predictor's columns in the analysis. The first one's coefficient is studied."""
    if x.dtype == "category" and not x.cat.ordered:
        return [1.0 * (x == level) for level in x.cat.categories[1:]]
    return [x.astype(float)]


def column_study(kind, slope, n_rows=500):
    """y on a predictor of one `kind`, which is lost more often where y is high."""

    def simulate(rng):
        w, score, other = correlated(rng, n_rows, 3).T
        full = pd.DataFrame({"x": kind(score, rng), "w": w, "other": other})
        effect = sum(slope * (-0.5) ** i * each for i, each in enumerate(_terms(full["x"])))
        full["y"] = effect + 0.5 * w + rng.normal(size=n_rows)
        gappy = full.assign(x=hide_rising(full["x"], full["y"], rng))
        return full, gappy.assign(other=full["other"].mask(rng.random(n_rows) < 0.2)), {}

    return Study(simulate, lambda t: least_squares(t["y"], *_terms(t["x"]), t["w"]), slope)


def slope_by_category(difference=0.6, n_rows=500):
    def simulate(rng):
        (x, w), treated = correlated(rng, n_rows, 2).T, rng.random(n_rows) < 0.5
        y = (0.3 + difference * treated) * x + 0.5 * (w + treated) + rng.normal(size=n_rows)
        full = pd.DataFrame({"x": x, "w": w, "arm": np.where(treated, "drug", "placebo"), "y": y})
        return full, full.assign(x=hide_rising(full["x"], full["y"], rng)), {}

    def analyse(table):
        treated = table["arm"] == "drug"
        return least_squares(table["y"], table["x"] * treated, table["x"], treated, table["w"])

    return Study(simulate, analyse, difference)


def random_intercepts(y, groups, *columns):
    """Fit clusters of one size by REML.

    Return the first column's coefficient and the variance between clusters, each with its variance.
    """
    values = pd.DataFrame(np.array([*columns, np.ones(len(y)), y], dtype=float).T)
    means = values.groupby(np.asarray(groups)).transform("mean").to_numpy()
    n_groups, df = len(set(groups)), len(y) - len(columns) - 1
    within, between = (each.T @ each for each in (values.to_numpy() - means, means))

    def solve(log_ratio):  # of a cluster mean's variance to what its rows' noise alone would give
        moments = within + between * np.exp(-log_ratio)
        inverse = np.linalg.inv(moments[:-1, :-1])
        coef = inverse @ moments[:-1, -1]
        noise = (moments[-1, -1] - coef @ moments[:-1, -1]) / df
        deviance = df * np.log(noise) + n_groups * log_ratio - np.linalg.slogdet(inverse)[1]
        return deviance, coef[0], noise * inverse[0, 0], noise

    log_ratio = optimize.minimize_scalar(lambda each: solve(each)[0], bounds=(0, 12)).x
    _, coef, variance, noise = solve(log_ratio)
    size, ratio = len(y) / n_groups, np.exp(log_ratio)
    spread = 2 * (noise / size) ** 2 * (ratio**2 / (n_groups - 1) + 1 / (len(y) - n_groups))
    return (coef, variance), (noise * (ratio - 1) / size, spread)


def school_study(target, n_schools=60, n_pupils=8):
    """Pupils lose scores and a predictor, and a fifth of the schools lose their own predictor."""
    truths = {"pupil": 0.5, "school": 0.4, "variance": 0.5}

    def simulate(rng):
        school = np.repeat(np.arange(n_schools), n_pupils)
        funds, intake, level = rng.normal(size=(3, n_schools))[:, school]
        x, noise = rng.normal(size=(2, len(school)))
        x += 0.5 * intake
        y = truths["pupil"] * x + truths["school"] * funds + np.sqrt(truths["variance"]) * level
        full = pd.DataFrame({"school": school, "x": x, "funds": funds, "y": y + noise})
        gappy = full.mask((rng.random(full.shape) < 0.25) & full.columns.isin(["x", "y"]))
        gappy["funds"] = full["funds"].mask((rng.random(n_schools) < 0.2)[school])
        return full, gappy, {"groups": "school"}

    def analyse(table):
        columns = [table["x"], table["funds"]][:: -1 if target == "school" else 1]
        slope, variance = random_intercepts(table["y"], table["school"], *columns)
        df = n_schools * (n_pupils - 1) - 1 if target == "pupil" else n_schools - 2
        return *(variance if target == "variance" else slope), df

    return Study(simulate, analyse, truths[target])


def censored_study(share=0.3, n_rows=400):
    """y on the logarithm of a concentration, whose lowest `share` is below a detection limit."""
    limit = np.exp(stats.norm.ppf(share))

    def simulate(rng):
        w, logarithm = correlated(rng, n_rows, 2).T
        y = 0.6 * logarithm + 0.5 * w + rng.normal(size=n_rows)
        full = pd.DataFrame({"dose": np.exp(logarithm), "w": w, "y": y})
        bounds = {"min_value": {"dose": 0}, "max_value": {"dose": limit}}
        return full, full.assign(dose=full["dose"].mask(full["dose"] < limit)), bounds

    return Study(simulate, lambda t: least_squares(t["y"], np.log(t["dose"]), t["w"]), 0.6)


KINDS = {
    "normal": (lambda score, rng: score, 0.5),
    "skewed": (_skewed, 0.5),
    "mostly zero": (_mostly_zero, 0.5),
    "count": (_count, 0.4),
    "ordered": (_ordered, 0.4),
    "yes/no": (_yes_no, 1.0),
    "rare yes/no": (partial(_yes_no, cut=1.55), 1.0),
    "unordered": (_unordered, 1.0),
}
STUDIES = {
    "columns": {name: column_study(*each) for name, each in KINDS.items()}
    | {"slope by category": slope_by_category()},
    "clusters": {
        "pupil-level slope": school_study("pupil"),
        "school-level slope": school_study("school"),
        "variance between clusters": school_study("variance"),
        "censored predictor": censored_study(),
    },
}


def with_product(X):
    return np.column_stack([X, X[:, 0] * X[:, 1]])


def with_two_products(X):
    return np.column_stack([with_product(X), X[:, 4] * X[:, 5]])


# name: (design, intercept, the products' coefficients, family)
ANALYSES = {
    "linear": (np.asarray, 1.0, [], sm.OLS),
    "interaction": (with_product, 1.0, [0.5], sm.OLS),
    "weak interaction": (with_product, 1.0, [0.2], sm.OLS),
    "two interactions": (with_two_products, 1.0, [0.5, 0.5], sm.OLS),
    "logistic": (np.asarray, -0.5, [], sm.Logit),
}
POOLED = [("linear", 3), ("logistic", 3), ("interaction", 3)]
POOLED += [("interaction", 10), ("weak interaction", 10), ("two interactions", 10)]


def true_values(analysis, n_predictors):
    _, intercept, product, _ = ANALYSES[analysis]
    values = [intercept, *np.resize([1.0, -0.5, 0.5], n_predictors), *product]
    names = ["intercept", *(f"x{j}" for j in range(n_predictors)), "x0 x1", "x4 x5"]
    return pd.Series(values, names[: len(values)])


def simulate_analysis(rng, analysis, truth, by_outcome, n_rows=500):
    expand, _, product, family = ANALYSES[analysis]
    X = correlated(rng, n_rows, len(truth) - 1 - len(product))
    signal = sm.add_constant(expand(X)) @ truth.to_numpy()
    noise = rng.normal(size=n_rows) if family is sm.OLS else rng.logistic(size=n_rows)
    y = signal + noise if family is sm.OLS else (signal + noise > 0).astype(float)
    gappy = hide_by_outcome(rng, X, y if by_outcome else rng.normal(size=n_rows))
    return gappy, y


def pooled_coverage(
    analysis, n_data_sets, by_outcome=True, n_predictors=3, seed=0, n_imputations=20
):
    """Return the coverage of pooled 95% intervals: one row a data set."""
    rng, (expand, *_, family), rows = np.random.default_rng(seed), ANALYSES[analysis], []
    truth = true_values(analysis, n_predictors)
    for _ in range(n_data_sets):
        X, y = simulate_analysis(rng, analysis, truth, by_outcome)
        table = np.column_stack([X, y])
        imputer = BayesianImputer(random_state=rng, **UNUSED_DRAWS).fit(table)
        fits = [
            fit_quietly(family, y, expand(each[:, :-1]))
            for each in imputer.sample_imputations(table, n_imputations)
        ]
        pooled = pool(fits)
        ours = covers(pooled["lower"], pooled["upper"], truth)
        rows.append([*ours, *complete_cases(expand(X), y, truth, family)])
    return pd.DataFrame(rows, columns=[*truth.index, *truth.index + ", complete"])


def show(title, scores):
    print(f"{title:28}", *(f"{name} {value:.3f} " for name, value in scores.items()), flush=True)


def main():
    parts = ["mixed", *STUDIES, "analyses"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=" | ".join(parts))
    parser.add_argument("--only", nargs="+", help="names of tables, studies or analyses")
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {parts}")

    def chosen(part, names):
        return [n for n in names if part in options.parts and n in (options.only or names)]

    scores = {}
    for name in chosen("mixed", tables.MIXED):
        scores[name] = mixed_scores(tables.load_mixed(name), seed=options.seed)
        show(name, scores[name])
    if scores:
        kept, wrong, seconds = pd.DataFrame(scores).to_numpy()
        show(
            "all",
            {"kept": kept.mean(), "wrong levels": stats.gmean(wrong), "seconds": sum(seconds)},
        )
    for part, studies in STUDIES.items():
        for name in chosen(part, studies):
            results = replicate(studies[name], options.replicates, options.seed)
            show(name, verdict(results, studies[name].truth))
    for by_outcome, gaps in [(True, "gaps depend on y"), (False, "gaps at random")]:
        for name, size in POOLED:
            if name in chosen("analyses", ANALYSES):
                covered = pooled_coverage(name, options.replicates, by_outcome, size, options.seed)
                show(f"{name}, {size} predictors, {gaps}:", covered.mean())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
