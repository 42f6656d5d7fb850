"""BayesianImputer beside its peers: error, calibration and time, on one core each.

    python examples/benchmarks/imputers.py [main | held_out | categories | large]

`main` also draws error against time, into figures/error_against_time.png.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
import tables
from scipy.stats import gmean
from sklearn.impute import IterativeImputer
from speed import seconds
from threadpoolctl import threadpool_limits

from skbayes_latent import BayesianImputer

OURS = "BayesianImputer"


def ours(train, new=None, **options):
    return peers.complete_with(BayesianImputer(random_state=0, **options), train, new)


IMPUTERS = {**peers.PEERS, "n_components=1": partial(ours, n_components=1), OURS: ours}


def numbers(name):
    return tables.load(name).select_dtypes("number")


def nrmse(filled, truth, hidden, deviations):
    return np.sqrt(np.mean(((np.asarray(filled) - truth.to_numpy()) / deviations)[hidden] ** 2))


def race(names, hide=tables.hide_at_random, new_rows=False):
    """Return NRMSE by imputer and table, with its geometric mean and the total seconds."""
    errors, times = {}, dict.fromkeys(IMPUTERS, 0.0)
    for name in names:
        table = numbers(name)
        hidden = hide(table)
        gappy = table.mask(hidden)
        asked = np.random.default_rng(1).random(len(table)) < (0.3 if new_rows else 1)
        arguments = (gappy[~asked], gappy[asked]) if new_rows else (gappy,)
        errors[name] = {}
        for imputer, complete in IMPUTERS.items():
            start = time.perf_counter()
            filled = complete(*arguments)
            times[imputer] += time.perf_counter() - start
            deviations = table.std(ddof=0).to_numpy()
            errors[name][imputer] = nrmse(filled, table[asked], hidden[asked], deviations)
    results = pd.DataFrame(errors)
    return results.assign(all=gmean(results, axis=1), seconds=pd.Series(times))


def calibration(names):
    """Return the CRPS of 20 draws, and the coverage of 90% intervals."""
    results = {}
    for name in names:
        table = numbers(name).to_numpy()
        hidden, deviations = tables.hide_at_random(table), table.std(axis=0)
        gappy = np.where(hidden, np.nan, table)
        imputer = BayesianImputer(random_state=0).fit(gappy)
        lower, upper = imputer.imputation_interval(gappy, 0.9)
        errors = np.sort(
            [((each - table) / deviations)[hidden] for each in imputer.sample_imputations(gappy)], 0
        )
        n = len(errors)
        spread = (2 * np.arange(n) - n + 1) @ errors / (n * (n - 1))
        inside = (lower - 1e-9 <= table) & (table <= upper + 1e-9)
        results[name] = {
            "CRPS": np.mean(np.abs(errors).mean(axis=0) - spread),
            "coverage": inside[hidden].mean(),
        }
    table = pd.DataFrame(results)
    return table.assign(all=[gmean(table.loc["CRPS"]), table.loc["coverage"].mean()])


def show(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def draw(results):
    figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for name, row in results.iterrows():
        colour = "0.35" if name in peers.PEERS else "C0"
        ax.plot(row["seconds"], row["all"], "o", color=colour, markersize=8)
        place = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
        ax.annotate(name, (row["seconds"], row["all"]), color=colour, **place)
    ax.set(xscale="log", xlabel="Seconds for eleven real tables, one core", ylabel="Error (NRMSE)")
    ax.margins(x=0.18, y=0.12)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/error_against_time.png", dpi=120)


def main():
    results = race(tables.DEVELOPMENT)
    show("Eleven tables", results)
    show("Calibration", calibration(tables.DEVELOPMENT))
    draw(results)


def held_out():
    show("Held-out tables", race(tables.HELD_OUT))
    show("Calibration", calibration(tables.HELD_OUT))
    show("New rows", race(tables.HELD_OUT, new_rows=True))
    show("Gaps that depend on other columns", race(tables.HELD_OUT, tables.hide_by_other_columns))


def categories():
    results = {}
    for name in tables.DEVELOPMENT | tables.HELD_OUT:
        table = tables.load(name)
        hidden = tables.hide_at_random(table)
        scored = hidden & (table.dtypes == "category").to_numpy()
        if scored.any():
            results[name] = {
                imputer: np.mean(
                    (IMPUTERS[imputer](table.mask(hidden)).to_numpy() != table.to_numpy())[scored]
                )
                for imputer in ("miceforest", OURS)
            }
    table = pd.DataFrame(results)
    show("Share of wrong levels", table.assign(all=table.mean(axis=1)))


def large():
    cases = {
        "100,000 x 20, normal": (100_000, 20, 0, "auto"),
        "100,000 x 20, curved": (100_000, 20, 0.3, "auto"),
        "10,000 x 20, n_components=1": (10_000, 20, 0, 1),
        "2,000 x 200, n_components=1": (2000, 200, 0, 1),
    }
    results = {}
    for name, (n_rows, n_columns, curvature, n_components) in cases.items():
        table, hidden = tables.simulate(n_rows, n_columns, curvature=curvature)
        gappy, results[name] = table.mask(hidden).to_numpy(), {}
        contestants = {
            "ours": BayesianImputer(n_components=n_components, random_state=0),
            "peer": IterativeImputer(),
        }
        for label, imputer in contestants.items():
            start = time.perf_counter()
            filled = imputer.fit_transform(gappy)
            results[name][f"{label} seconds"] = time.perf_counter() - start
            results[name][f"{label} NRMSE"] = nrmse(
                filled, table, hidden, table.std(ddof=0).to_numpy()
            )
            one_row = [seconds(imputer.transform, row[None], budget=0.02) for row in gappy[:20]]
            results[name][f"{label} ms a row"] = 1000 * np.mean(one_row)
    show("Large simulated tables, beside IterativeImputer", pd.DataFrame(results).T)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*Early stopping")
    with threadpool_limits(1):
        warming = numbers("wine").iloc[:, :4]
        for complete in IMPUTERS.values():
            complete(warming.mask(tables.hide_at_random(warming)))
        for part in sys.argv[1:] or ["main", "held_out", "categories", "large"]:
            globals()[part]()
