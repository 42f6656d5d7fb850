"""BayesianImputer beside its peers: error, calibration and time, on one core each.

    python examples/benchmarks/imputers.py [main | held_out | categories | large | long_or_wide]
    python examples/benchmarks/imputers.py --folder my_tables --peers KNNImputer forest

`main` also draws error against time, into figures/error_against_time.png. `--folder` scores the
numeric columns of each CSV file in a folder. `--peers` with no name runs ours alone.
"""

import argparse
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
USUAL_PEERS = ["KNNImputer", "IterativeImputer", "miceforest", "missForest", "n_components=1"]
QUICK_PEERS = ["KNNImputer", "forest"]
"""For long or wide tables, on which the others take hours."""


def numbers(table):
    table = table.select_dtypes("number")
    return table.loc[:, table.nunique() > 1]


def loaded(names):
    return {name: tables.load(name) for name in names}


def contestants(chosen, default):
    """Return the chosen peers and ours, each after a small fit that takes the cost of loading."""
    names = [*(default if chosen is None else chosen), OURS]
    warming = numbers(tables.load("wine")).iloc[:, :4]
    for name in names:
        IMPUTERS[name](warming.mask(tables.hide_at_random(warming)))
    return {name: IMPUTERS[name] for name in names}


def nrmse(filled, truth, hidden, deviations):
    return np.sqrt(np.mean(((np.asarray(filled) - truth.to_numpy()) / deviations)[hidden] ** 2))


def race(frames, imputers, hide=tables.hide_at_random, new_rows=False):
    """Return NRMSE by imputer and table, with its geometric mean and the total seconds."""
    errors, times = {}, dict.fromkeys(imputers, 0.0)
    for name, frame in frames.items():
        table = numbers(frame)
        hidden = hide(table)
        gappy = table.mask(hidden)
        asked = np.random.default_rng(1).random(len(table)) < (0.3 if new_rows else 1)
        arguments = (gappy[~asked], gappy[asked]) if new_rows else (gappy,)
        errors[name] = {}
        for imputer, complete in imputers.items():
            start = time.perf_counter()
            filled = complete(*arguments)
            times[imputer] += time.perf_counter() - start
            deviations = table.std(ddof=0).to_numpy()
            errors[name][imputer] = nrmse(filled, table[asked], hidden[asked], deviations)
    results = pd.DataFrame(errors)
    return results.assign(all=gmean(results, axis=1), seconds=pd.Series(times))


def calibration(frames):
    """Return the CRPS of 20 draws, and the coverage of 90% intervals."""
    results = {}
    for name, frame in frames.items():
        table = numbers(frame).to_numpy()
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


def main(chosen):
    frames = loaded(tables.DEVELOPMENT)
    results = race(frames, contestants(chosen, USUAL_PEERS))
    show("Eleven tables", results)
    show("Calibration", calibration(frames))
    draw(results)


def held_out(chosen):
    frames, imputers = loaded(tables.HELD_OUT), contestants(chosen, USUAL_PEERS)
    show("Held-out tables", race(frames, imputers))
    show("Calibration", calibration(frames))
    show("New rows", race(frames, imputers, new_rows=True))
    show("Gaps that depend on other columns", race(frames, imputers, tables.hide_by_other_columns))


def compare(title, frames, chosen):
    results = race(frames, contestants(chosen, QUICK_PEERS))
    show(title, results)
    if len(results) > 1:
        show("Ours over each peer", results.loc[OURS] / results.drop(index=OURS))


def long_or_wide(chosen):
    compare("Long or wide tables", loaded(tables.LONG_OR_WIDE), chosen)


def categories(chosen):
    """Of the peers, only miceforest takes categories."""
    usable = None if chosen is None else [name for name in chosen if name == "miceforest"]
    results, imputers = {}, contestants(usable, ["miceforest"])
    for name in tables.DEVELOPMENT | tables.HELD_OUT:
        table = tables.load(name)
        hidden = tables.hide_at_random(table)
        scored = hidden & (table.dtypes == "category").to_numpy()
        if scored.any():
            results[name] = {
                imputer: np.mean(
                    (complete(table.mask(hidden)).to_numpy() != table.to_numpy())[scored]
                )
                for imputer, complete in imputers.items()
            }
    table = pd.DataFrame(results)
    show("Share of wrong levels", table.assign(all=table.mean(axis=1)))


def large(chosen):
    contestants([], [])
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
        imputers = {
            "ours": BayesianImputer(n_components=n_components, random_state=0),
            "peer": IterativeImputer(),
        }
        if chosen is not None and "IterativeImputer" not in chosen:
            del imputers["peer"]
        for label, imputer in imputers.items():
            start = time.perf_counter()
            filled = imputer.fit_transform(gappy)
            results[name][f"{label} seconds"] = time.perf_counter() - start
            results[name][f"{label} NRMSE"] = nrmse(
                filled, table, hidden, table.std(ddof=0).to_numpy()
            )
            one_row = [seconds(imputer.transform, row[None], budget=0.02) for row in gappy[:20]]
            results[name][f"{label} ms a row"] = 1000 * np.mean(one_row)
    show("Large simulated tables, beside IterativeImputer", pd.DataFrame(results).T)


PARTS = {each.__name__: each for each in (main, held_out, categories, large, long_or_wide)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=" | ".join(PARTS))
    parser.add_argument("--folder", help="a folder of CSV files")
    parser.add_argument("--peers", nargs="*", choices=[name for name in IMPUTERS if name != OURS])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(PARTS)}")
    warnings.filterwarnings("ignore", ".*Early stopping")
    with threadpool_limits(1):
        if options.folder:
            compare(options.folder, tables.load_folder(options.folder), options.peers)
        for part in options.parts or ([] if options.folder else PARTS):
            PARTS[part](options.peers)
