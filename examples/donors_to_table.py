"""From a CSV of donors, or of populations, to a table and a figure for a paper.

python donors_to_table.py                          # simulated donors
python donors_to_table.py donors.csv --type blood_type --group region
python donors_to_table.py populations.csv          # a column for each of A, B, AB and O
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes_latent import ABOAlleleEM, count_phenotypes, plot

SIMULATED_FREQUENCIES = {
    "North": (0.30, 0.06, 0.64),
    "South": (0.22, 0.09, 0.69),
    "East": (0.25, 0.18, 0.57),
    "West": (0.17, 0.05, 0.78),
}


def simulated_donors():
    """Return simulated donors, whose types are written in several ways or not at all."""
    rng = np.random.default_rng(0)
    rows = []
    for region, frequencies in SIMULATED_FREQUENCIES.items():
        for alleles in rng.choice(["A", "B", ""], size=(rng.integers(400, 900), 2), p=frequencies):
            group = "".join(sorted(set(alleles))) or rng.choice(["O", "0"])
            typed = group + rng.choice(["+", " pos", " Rh(D) negative"], p=[0.6, 0.25, 0.15])
            rows.append((region, typed if rng.random() > 0.02 else None))
    return pd.DataFrame(rows, columns=["region", "blood_type"])


def read_counts(options):
    """Return one row of phenotype counts for each population."""
    if options.file is None:
        print("These donors are simulated.\n")
        donors = simulated_donors()
        return count_phenotypes(donors["blood_type"], groups=donors["region"])
    table = pd.read_csv(
        options.file,
        sep=options.sep,
        encoding=options.encoding,
        skiprows=options.skiprows,
        index_col=False,
        dtype=str,
    ).rename(columns=str.strip)
    if options.type is None:
        return table
    for name in filter(None, [options.type, options.group]):
        if name not in table:
            raise ValueError(f"No column {name!r} among {list(table)}. Try --sep or --skiprows.")
    return count_phenotypes(table[options.type], groups=table.get(options.group))


def report(counts, sample_size):
    model = ABOAlleleEM().fit(counts, sample_size=sample_size)
    estimates = model.population_table(counts, sample_size=sample_size)
    cells = estimates.apply("{0.estimate:.3f} ({0.lower:.3f}, {0.upper:.3f})".format, axis=1)
    table = cells.unstack("allele")
    table.insert(0, "n", estimates["n"].xs("A", level="allele"))
    print("Allele frequencies with 95% profile-likelihood intervals", table.to_string(), sep="\n")

    tests = {"Hardy-Weinberg, pooled": model.hwe_test()}
    if len(table) > 1:
        tests["Homogeneity"] = model.homogeneity_test(counts, sample_size=sample_size)
    for name, test in tests.items():
        print(f"{name}: chi-square {test.statistic:.2f} on {test.df} df, p = {test.pvalue:.2g}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    plot.population_simplex(estimates, ax=left).set_title("Populations")
    plot.observed_expected(model, ax=right).set_title("All populations")
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/allele_frequencies.png", dpi=120)
    table.to_csv("figures/allele_frequencies.csv")
    print("Saved figures/allele_frequencies.png and figures/allele_frequencies.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?")
    parser.add_argument("--type", help="the column of blood types, in a list of donors")
    parser.add_argument("--group", help="the column of populations, in a list of donors")
    parser.add_argument("--size", help="the column of sample sizes, in a table of percentages")
    parser.add_argument("--sep", default=",")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--skiprows", type=int, default=0, help="lines above the header")
    options = parser.parse_args()
    try:
        report(read_counts(options), options.size)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
