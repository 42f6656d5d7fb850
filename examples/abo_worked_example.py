"""ABO allele frequencies from four counts, by EM and by sampling, with figures."""

from pathlib import Path

import matplotlib.pyplot as plt

from skbayes_latent import ABOAlleleBayes, ABOAlleleEM, plot

counts = {"A": 160, "B": 80, "AB": 40, "O": 120}

em = ABOAlleleEM().fit(counts)
print(f"Maximum likelihood, after {em.n_iter_} steps:", em.summary().round(6), sep="\n")
test = em.hwe_test()
print(f"\nHardy-Weinberg: chi-square {test.statistic:.3f} on {test.df} df, p = {test.pvalue:.2f}")

bayes = ABOAlleleBayes(random_state=0).fit(counts)
print("\nPosterior under a flat prior:", bayes.summary().round(4), sep="\n")
print("", bayes.summary(phenotypes=True).round(4), sep="\n")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.5), layout="constrained")
plot.em_path(em, ax=left).set_title("EM")
plot.posterior_simplex(bayes, ax=middle).set_title("Posterior")
plot.observed_expected(em, ax=right).set_title("Hardy-Weinberg fit")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/abo_worked_example.png", dpi=120)
print("\nSaved figures/abo_worked_example.png")
