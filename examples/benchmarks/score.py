"""Score the table model in under ten minutes on two cores: error, kept relations, bias and time.

    python examples/benchmarks/score.py [error | relations | bias | kinds | tails | time]
    python examples/benchmarks/score.py error --folder my_tables --seed 1
    python examples/benchmarks/score.py kinds --set table.components.STRETCH=1

`--set` changes a constant of `skbayes_latent.models` for the run, to see whether the scores notice.
"""

import argparse
import ast
import importlib
import time
import warnings
from functools import partial

import imputers
import kinds
import numpy as np
import pandas as pd
import pooled
import sweep
import tables
from joblib import Parallel, delayed
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianImputer


def error(load, seed):
    ours = {"ours": lambda table: BayesianImputer(random_state=seed).fit_transform(table)}
    return {"NRMSE": imputers.race(load(), ours).loc["ours", "all"]}


def calibration():
    return imputers.calibration(imputers.loaded(tables.DEVELOPMENT))["all"].to_dict()


def relations(seed):
    scores = pd.DataFrame(
        [pooled.mixed_scores(tables.load_mixed(name), seed=seed) for name in tables.MIXED]
    )
    kept = scores["kept"]
    return {"kept": kept.mean(), "least": kept.min(), "wrong": gmean(scores["wrong levels"])}


def centring():
    biases = [kinds.off_centre(name) for name in kinds.REGRESSIONS]
    typical = np.mean([np.sqrt(np.mean(each**2)) for each in biases])
    return {"typical bias": typical, "worst": max(np.abs(each).max() for each in biases)}


def study(name, seed):
    own = (pooled.STUDIES["columns"] | pooled.STUDIES["clusters"] | kinds.STUDIES)[name]
    return pooled.verdict(pooled.replicate(own, 40, seed), own.truth)


def products(name, seed):
    covered = pooled.pooled_coverage(name, 80, True, 10, seed).mean()
    return {f"{term} covers": covered[term] for term in covered.filter(regex=r"^x\d x\d$").index}


def figures():
    totals = ("fills' total", "draws' total", "draws off zero")
    return {
        "worth": kinds.ozone_worth(),
        "empty cell": kinds.empty_cell(),
        "as 0/1": kinds.empty_cell(as_text=False),
        "agreement": kinds.agreement(),
        "of 40 levels": kinds.agreement(40),
        "skipped": kinds.skipped_question(),
        "skipped as 0/1": kinds.skipped_question(as_text=False),
        "extrapolated": kinds.extrapolated_coverage(),
    } | dict(zip(totals, kinds.mostly_zero_totals(), strict=True))


def tails(seed):
    results = sweep.sweep(sweep.catalogue(), ["tail"], seed=seed)
    ratios = results["ratio"].dropna()
    counts = {"warnings": results["warning"].count(), "errors": results["error"].count()}
    return {"mean": gmean(ratios), "worst": ratios.max(), "over 1.15": sum(ratios > 1.15)} | counts


def times():
    """Seconds for the eleven tables, and 100 imputations over `fit_transform` at 2,000 rows."""
    seconds, ratios = 0.0, []
    for name in ["wine", *tables.DEVELOPMENT]:  # The first loads the kernels.
        full = imputers.numbers(tables.load(name))
        table, start = full.mask(tables.hide_at_random(full)), time.perf_counter()
        imputer = BayesianImputer(random_state=0)
        imputer.fit_transform(table)
        own, start = time.perf_counter() - start, time.perf_counter()
        imputer.sample_imputations(table, 100 if len(table) == tables.MAX_ROWS else 1)
        ratios += [(time.perf_counter() - start) / own] * (len(table) == tables.MAX_ROWS)
        seconds = seconds + own if seconds else 1e-9
    return {"eleven tables": seconds, "100 imputations": max(ratios)}


def jobs(seed, folder):
    """Return each part's jobs, by title."""
    loaders = {
        "eleven tables": partial(imputers.loaded, tables.DEVELOPMENT),
        "nine others": partial(imputers.loaded, tables.HELD_OUT),
        "long or wide": partial(imputers.loaded, tables.LONG_OR_WIDE),
    } | ({folder: partial(tables.load_folder, folder)} if folder else {})
    studies = [*pooled.STUDIES["columns"], *pooled.STUDIES["clusters"]]
    interactions = ["interaction", "weak interaction", "two interactions"]
    return {
        "error": {title: partial(error, load, seed) for title, load in loaders.items()},
        "relations": {"mixed tables": partial(relations, seed), "draws": calibration},
        "bias": {"real regressions": centring}
        | {name: partial(products, name, seed) for name in interactions}
        | {name: partial(study, name, seed) for name in studies},
        "kinds": {"kinds": figures} | {name: partial(study, name, seed) for name in kinds.STUDIES},
        "tails": {"gaps in a tail": partial(tails, seed)},
        "time": {"time": times},
    }


def run(title, job, settings):
    for setting in settings:
        path, value = setting.split("=")
        module, name = f"skbayes_latent.models.{path}".rsplit(".", 1)
        getattr(importlib.import_module(module), name)  # A misspelt name must not pass.
        setattr(importlib.import_module(module), name, ast.literal_eval(value))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return title, job()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=" | ".join(jobs(0, None)))
    parser.add_argument("--folder", help="a folder of CSV files, whose error is scored too")
    parser.add_argument("--only", nargs="+", help="titles of single scores")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="MODULE.CONSTANT=VALUE")
    options = parser.parse_args()
    parts = jobs(options.seed, options.folder)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(parts)}")
    chosen = {
        title: delayed(run)(title, job, options.set)
        for part in options.parts or parts
        for title, job in parts[part].items()
        if title in (options.only or [title])
    }
    timed = [chosen.pop("time")] if "time" in chosen else []  # It runs alone.
    for n_jobs, calls in ((2, chosen.values()), (1, timed)):
        for title, scores in Parallel(n_jobs, return_as="generator")(calls):
            pooled.show(title, scores)


if __name__ == "__main__":
    main()
