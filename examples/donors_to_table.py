"""From a CSV of donors, or of populations, to the tables and the figure of a paper.

python donors_to_table.py                          # simulated donors
python donors_to_table.py donors.csv --type blood_type --group region
python donors_to_table.py populations.csv          # a column for each of A, B, AB and O
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes_latent import (
    ABOAlleleEM,
    AlleleEM,
    abo_by_rh,
    count_phenotypes,
    phenotype_percentages,
    plot,
)

FOLDER = Path("figures")
SIMULATED_FREQUENCIES = {
    "North": (0.30, 0.06, 0.64),
    "South": (0.22, 0.09, 0.69),
    "East": (0.25, 0.18, 0.57),
    "West": (0.17, 0.05, 0.78),
}
SIMULATED_RH = {"+": 0.58, " pos": 0.23, " weak D": 0.01, " Rh(D) negative": 0.15, "": 0.03}
PERCENTAGE = "{0.count}, {0.percent:.1f} ({0.lower:.1f}, {0.upper:.1f})"
FREQUENCY = "{0.estimate:.3f} ({0.lower:.3f}, {0.upper:.3f})"
FREQUENCIES = "allele frequencies (95% profile-likelihood interval)"


def simulated_donors():
    """Return simulated donors, whose types are written in several ways or not at all."""
    rng = np.random.default_rng(0)
    rows = []
    for region, frequencies in SIMULATED_FREQUENCIES.items():
        for alleles in rng.choice(["A", "B", ""], size=(rng.integers(400, 900), 2), p=frequencies):
            group = "".join(sorted(set(alleles))) or rng.choice(["O", "0"])
            rh = rng.choice(list(SIMULATED_RH), p=list(SIMULATED_RH.values()))
            rows.append((region, group + rh))
    donors = pd.DataFrame(rows, columns=["region", "blood_type"])
    return donors.mask(rng.random(donors.shape) < 0.02)


def read_data(options):
    """Return a table of populations and None, or the donors' types and their populations."""
    if options.file is None:
        print("These donors are simulated.")
        donors = simulated_donors()
        return donors["blood_type"], donors["region"]
    table = pd.read_csv(
        options.file,
        sep=options.sep,
        encoding=options.encoding,
        skiprows=options.skiprows,
        index_col=False,
        dtype=str,
    ).rename(columns=str.strip)
    if options.type is None:
        return table, None
    for name in filter(None, [options.type, options.group]):
        if name not in table:
            raise ValueError(f"No column {name!r} among {list(table)}. Try --sep or --skiprows.")
    return table[options.type], table[options.group] if options.group else ["All"] * len(table)


def by_population(long, cell):
    """Return one row a population: its size, then a formatted cell for each allele or phenotype."""
    labels = long.index.unique(-1)
    firsts = long.iloc[:: len(labels)].droplevel(-1)
    cells = [cell.format(row) for row in long.itertuples()]
    table = pd.DataFrame(np.reshape(cells, (-1, len(labels))), firsts.index, list(labels))
    table.insert(0, "n", firsts["n"].to_numpy())
    return table


def publish(table, name, title):
    print(f"\n{title}", table.to_string(), sep="\n")
    table.to_csv(FOLDER / f"{name}.csv")


def describe(test):
    return f"chi-square {test.statistic:.2f} on {test.df} df, p = {test.pvalue:.2g}"


def report_rh(data, groups, sample_size):
    """Publish the ABO by Rh table, and return the D and d frequencies; None if there is no Rh."""
    counts = data if groups is None else count_phenotypes(data, groups=groups, locus="RhD")
    if counts.empty:
        return None
    try:
        estimates = AlleleEM(locus="RhD").population_table(counts, sample_size=sample_size)
        crossed = abo_by_rh(data, sample_size=sample_size)
    except ValueError as error:
        cause = str(error).partition(". ")[0]  # The advice is for those who meant to give Rh.
        print(f"\nRh is not reported. {cause}.")
        return None
    publish(crossed, "abo_by_rh", "ABO group by Rh type")
    publish(by_population(estimates, FREQUENCY), "rh_frequencies", f"RhD {FREQUENCIES}")
    return estimates


def report(data, groups, sample_size):
    counts = data if groups is None else count_phenotypes(data, groups=groups)
    model = ABOAlleleEM().fit(counts, sample_size=sample_size)
    percentages = phenotype_percentages(counts, sample_size=sample_size)
    estimates = model.population_table(counts, sample_size=sample_size)

    FOLDER.mkdir(exist_ok=True)
    title = "Phenotypes: count, percent (95% Wilson interval)"
    publish(by_population(percentages, PERCENTAGE), "phenotypes", title)
    table = by_population(estimates, FREQUENCY)
    rows = percentages["count"].to_numpy().reshape(len(table), 1, -1)
    table["Hardy-Weinberg p"] = [f"{ABOAlleleEM().fit(row).hwe_test().pvalue:.2g}" for row in rows]
    publish(table, "allele_frequencies", f"ABO {FREQUENCIES}")
    print("Hardy-Weinberg, pooled:", describe(model.hwe_test()))
    # Donors of no known population count in the tables, but are not one to compare.
    compared = table.index != "(blank)"
    if compared.sum() > 1:
        print("Homogeneity:", describe(model.homogeneity_test(counts, sample_size=sample_size)))
    rh = report_rh(data, groups, sample_size)

    def named(long):
        return long.drop("(blank)", level="population", errors="ignore") if compared.any() else long

    figure, axes = plt.subplots(2, 2, figsize=(11, 9), layout="constrained")
    plot.population_intervals(named(percentages), ax=axes[0, 0]).set_title("ABO phenotypes")
    plot.population_simplex(named(estimates), ax=axes[0, 1]).set_title("ABO alleles")
    plot.observed_expected(model, ax=axes[1, 0]).set_title("All populations")
    if rh is None:
        plot.population_intervals(named(estimates), ax=axes[1, 1]).set_title("ABO alleles")
    else:
        plot.population_intervals(named(rh), ax=axes[1, 1]).set_title("RhD alleles")
    figure.savefig(FOLDER / "allele_frequencies.png", dpi=120)
    print(f"\nSaved the tables and allele_frequencies.png in {FOLDER}/")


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
        report(*read_data(options), options.size)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
