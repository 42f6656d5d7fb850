"""Speed and calibration of the allele estimators.

    python examples/benchmarks/alleles.py [populations] [labels] [size] [calibration] [stan]

With no argument, all but `stan` run. That one needs CmdStan, found through `CMDSTAN`.
"""

import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

import emcee
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats
from threadpoolctl import threadpool_limits

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM

WORKED = np.array([160, 80, 40, 120])


def race(contestants, repeats=7):
    """Return each function's median seconds and last result; they take turns, after a warm-up."""
    seconds, results = {name: [] for name in contestants}, {}
    for _ in range(repeats + 1):
        for name, function in contestants.items():
            start = time.perf_counter()
            results[name] = function()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.median(times[1:]) for name, times in seconds.items()}, results


def simulate(rng, freq, n_people):
    a, b, o = freq.T
    return rng.multinomial(
        n_people, np.array([a * (a + 2 * o), b * (b + 2 * o), 2 * a * b, o * o]).T
    )


def scalar_em(n_a, n_b, n_ab, n_o, tol=1e-10):
    a, b, o = 0.2, 0.2, 0.6
    n_genes = 2 * (n_a + n_b + n_ab + n_o)
    for _ in range(500):
        old_a, old_b = a, b
        a = (n_a + n_ab + n_a * a / (a + 2 * o)) / n_genes
        b = (n_b + n_ab + n_b * b / (b + 2 * o)) / n_genes
        o = 1 - a - b
        if abs(a - old_a) <= tol * a and abs(b - old_b) <= tol * b:
            break
    return a, b, o


def populations():
    rng = np.random.default_rng(0)
    counts = simulate(rng, rng.dirichlet([10, 5, 25], size=100_000), 400)
    model, rows = ABOAlleleEM().fit(counts), counts.tolist()
    seconds, results = race(
        {"ours": lambda: model.transform(counts), "loop": lambda: [scalar_em(*r) for r in rows]}
    )
    print(
        f"100,000 populations: {seconds['ours'] * 1e3:.0f} ms against {seconds['loop'] * 1e3:.0f} "
        f"ms for scalar EM, {seconds['loop'] / seconds['ours']:.0f}x; "
        f"largest difference {np.abs(results['ours'] - results['loop']).max():.0e}"
    )


def labels():
    typed = ["O+", "A+", "B+", "AB+", "0 neg", "a-", "B NEG", "AB Rh(D) negative"]
    values = np.random.default_rng(0).choice(typed, 1_000_000)
    for dtype in ("string[pyarrow]", "object", "category"):
        column = pd.Series(values, dtype=dtype)
        seconds, _ = race(
            {"ours": lambda c=column: ABOAlleleEM().fit(c), "pandas": column.value_counts}
        )
        print(
            f"1,000,000 labels, {dtype}: {seconds['ours'] * 1e3:.1f} ms against "
            f"{seconds['pandas'] * 1e3:.1f} ms for value_counts, "
            f"{seconds['ours'] / seconds['pandas']:.1f}x its time"
        )


def size():
    fits = {
        n: lambda n=n: ABOAlleleBayes(random_state=0).fit(WORKED * n // 400)
        for n in (400, 4_000_000)
    }
    seconds, models = race(fits)
    for n, model in models.items():
        ess = model.summary()["ess"].min()
        print(f"Bayesian fit of {n:,} people: {seconds[n] * 1e3:.0f} ms, smallest ESS {ess:,.0f}")


def calibration(n_datasets=2000):
    """Draw the truth from the prior; its rank among the walkers' last draws must be uniform."""
    rng = np.random.default_rng(0)
    truths = rng.dirichlet(np.ones(3), size=n_datasets)
    sizes = rng.choice([5, 50, 400, 100_000], size=n_datasets)
    ranks = []
    for seed, (truth, counts) in enumerate(zip(truths, simulate(rng, truths, sizes), strict=True)):
        model = ABOAlleleBayes(n_walkers=199, n_draws=10, random_state=seed).fit(counts)
        ranks.append((model.posterior_["allele_freq"][:, -1] < truth).sum(axis=0))
    for allele, each in zip("ABO", np.transpose(ranks), strict=True):
        uniform = stats.chisquare(np.bincount(each // 10, minlength=20)).pvalue
        covered = np.mean((each >= 5) & (each < 195))
        print(f"Calibration of {allele}: uniform ranks p = {uniform:.2f}, 95% covers {covered:.1%}")


def stan():
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copy(Path(__file__).with_name("abo.stan"), folder)
        model = cmdstanpy.CmdStanModel(stan_file=source)

        def nuts(n_draws):
            options = {"parallel_chains": 1, "show_progress": False, "seed": 0}
            return lambda: model.sample({"counts": WORKED}, iter_sampling=n_draws, **options)

        def ours(**options):
            return lambda: ABOAlleleBayes(random_state=0, **options).fit(WORKED)

        seconds, fits = race(
            {
                "ABOAlleleBayes": ours(),
                "stock emcee": ours(moves=emcee.moves.StretchMove()),
                "CmdStan, 4 x 1,000": nuts(1000),
                "CmdStan, 4 x 15,000": nuts(15_000),
            }
        )
        table = pd.DataFrame({name: describe(fit) for name, fit in fits.items()}).T
    table.insert(0, "seconds", pd.Series(seconds))
    table["ESS/s"] = table["ESS"] / table["seconds"]
    table["our lead"] = table["ESS/s"].iloc[0] / table["ESS/s"]
    print(table.round(4).round({"ESS": 0, "ESS/s": 0, "our lead": 1}).to_string())


def describe(fit):
    if isinstance(fit, ABOAlleleBayes):
        draws, ess = fit.posterior_["allele_freq"].transpose(2, 0, 1), fit.summary()["ess"]
    else:
        draws = fit.draws()[..., -3:].T
        ess = array_stats.ess(draws, method="bulk")
    moments = [*draws.mean(axis=(1, 2)), *draws.std(axis=(1, 2)), min(ess)]
    return pd.Series(moments, ["mean A", "mean B", "mean O", "sd A", "sd B", "sd O", "ESS"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (populations, labels, size, calibration, stan)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or list(parts)[:-1]:
            parts[name]()
