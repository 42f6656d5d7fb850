import emcee
import numpy as np
import pytest
from allele_support import ABO, WORKED, ExactPosterior, quick
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from support import fit_or_warn

from skbayes_latent import ABOAlleleBayes, AlleleBayes, Locus

MANY_ERRORS = 4.5
"""Monte Carlo standard errors that none of a few hundred comparisons should reach."""


@pytest.fixture(scope="module")
def worked():
    return ABOAlleleBayes(random_state=0).fit(WORKED)


@pytest.mark.parametrize(
    ("counts", "mean", "sd"),
    [
        (WORKED, [0.29260, 0.16374, 0.54366], [0.01754, 0.01363, 0.01941]),
        ([3, 0, 0, 2], [0.36779, 0.07692, 0.55529], [0.14246, 0.07122, 0.14603]),
    ],
)
def test_the_oracle_gives_the_known_moments(counts, mean, sd):
    exact = ExactPosterior(counts)
    assert_allclose([exact.mean, exact.sd], [mean, sd], atol=5e-6, rtol=0)


@pytest.mark.parametrize(
    ("counts", "prior"),
    [
        (WORKED, (1, 1, 1)),
        (WORKED, (60, 10, 130)),
        ([3, 0, 0, 2], (1, 1, 1)),
        ([0, 0, 1, 0], (0.5, 0.5, 0.5)),
        ([400, 400, 800, 0], (1, 1, 1)),
        ([100_000, 0, 0, 1], (1, 1, 1)),
        ([5000, 3, 0, 0], (0.5, 0.5, 0.5)),
        ([0, 1, 0, 10**9], (1, 1, 1)),
        ([3, 0, 0, 2], (0.05, 0.05, 0.05)),
    ],
)
def test_matches_the_exact_posterior(counts, prior):
    model = ABOAlleleBayes(prior=prior, random_state=0).fit(counts)
    exact, summary = ExactPosterior(counts, prior), model.summary()
    assert exact.worst_error(summary) < MANY_ERRORS
    assert summary["r_hat"].max() < 1.01

    table = model.population_table([counts])
    assert (np.abs(model.transform([counts])[0] - exact.mean) < 0.02 * exact.sd).all()
    assert_allclose(table["sd"], exact.sd, rtol=0.02 if min(prior) >= 0.5 else 0.1)
    assert_allclose(exact.cdf(table["lower"]), 0.025, atol=0.003)
    assert_allclose(exact.cdf(table["upper"]), 0.975, atol=0.003)


@settings(quick, max_examples=20)
@given(st.lists(st.integers(0, 3) | st.integers(0, 200), min_size=4, max_size=4).filter(any))
def test_matches_the_exact_posterior_of_any_counts(counts):
    model = ABOAlleleBayes(n_walkers=200, n_draws=40, random_state=sum(counts)).fit(counts)
    assert ExactPosterior(counts).worst_error(model.summary(0.8), 0.8) < MANY_ERRORS


def test_published_intervals(worked):
    columns = ["mean", "lower", "upper"]
    alleles = [[0.29, 0.26, 0.33], [0.16, 0.14, 0.19], [0.54, 0.50, 0.58]]
    shown = [[0.40, 0.36, 0.45], [0.20, 0.17, 0.24], [0.10, 0.08, 0.11], [0.30, 0.25, 0.34]]
    # Published to two decimals, from a shorter run.
    assert_allclose(worked.summary()[columns], alleles, atol=0.007)
    assert_allclose(worked.summary(phenotypes=True).loc[ABO, columns], shown, atol=0.007)


@pytest.mark.parametrize(
    "moves",
    [emcee.moves.StretchMove(), [(emcee.moves.DEMove(), 0.8), (emcee.moves.StretchMove(), 0.2)]],
)
def test_stock_moves_agree_with_the_fast_one(worked, moves):
    stock, fast = (
        ABOAlleleBayes(moves=moves, random_state=0).fit(WORKED).summary(),
        worked.summary(),
    )
    error = fast["sd"] * np.sqrt(1 / stock["ess"] + 1 / fast["ess"])
    assert ((stock["mean"] - fast["mean"]).abs() < MANY_ERRORS * error).all()
    assert ExactPosterior(WORKED).worst_error(stock) < MANY_ERRORS
    assert stock["r_hat"].isna().all()


@pytest.mark.parametrize(
    ("name", "counts"),
    [("MNSs", [3, 1, 4, 2, 0, 2]), ("A1A2BO", [5, 1, 2, 1, 0, 0]), ("RhD", [9, 1])],
)
def test_other_loci_match_reweighted_prior_draws(name, counts):
    locus = Locus.preset(name)
    freq = np.random.default_rng(0).dirichlet(np.ones(len(locus.alleles)), size=200_000)
    weights = (np.einsum("kij,ni,nj->nk", locus.indicator(), freq, freq) ** counts).prod(axis=1)
    weights /= weights.sum()
    model = AlleleBayes(locus=name, random_state=0).fit(counts)
    summary = model.summary()
    error = summary["sd"] * np.sqrt(1 / summary["ess"] + (weights**2).sum())
    for mean in (model.allele_freq_, model.transform(counts)[0]):
        assert (np.abs(mean - weights @ freq) < MANY_ERRORS * error).all()
    assert summary["r_hat"].max() < 1.01


def test_a_sparse_row_at_many_alleles_gets_the_sampled_answer():
    counts = [7, 0, 5, 3, 0, 2, 1, 2, 0, 0]
    model = AlleleBayes(locus=Locus.from_dominance(*"cdefghijkl"), random_state=1).fit(counts)
    error = (model.transform(counts)[0] - model.allele_freq_) / model.summary()["sd"]
    assert error.abs().max() < 0.05


def test_genotype_probability_is_the_posterior_predictive(worked):
    a, _, o = worked.posterior_["allele_freq"].reshape(-1, 3).T
    homozygous = (a * a).mean() / (a * a + 2 * a * o).mean()
    assert_allclose(worked.predict_proba(["A"])[0, :2], [homozygous, 1 - homozygous])


def test_a_seed_decides_the_draws_and_global_state_is_untouched(worked):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    again, other = (ABOAlleleBayes(random_state=seed).fit(WORKED) for seed in (0, 1))
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    np.testing.assert_equal(again.posterior_, worked.posterior_)
    assert (other.allele_freq_ != worked.allele_freq_).all()


def test_millions_take_no_more_draws_than_hundreds(worked):
    model = ABOAlleleBayes(random_state=0).fit(10_000 * np.array(WORKED))
    assert model.posterior_["allele_freq"].shape == worked.posterior_["allele_freq"].shape
    assert model.summary()["ess"].min() > 0.8 * worked.summary()["ess"].min()


def test_too_few_draws_warn():
    with pytest.warns(ConvergenceWarning, match="n_draws="):
        model = ABOAlleleBayes(n_walkers=2, n_draws=10, random_state=0).fit(WORKED)
    assert model.posterior_["phenotype_freq"].shape == (2, 10, 4)
    assert not model.converged_


@pytest.mark.parametrize("options", [{}, {"n_walkers": 2, "n_draws": 10}])
def test_a_pickle_without_diagnostics_gets_them_from_its_draws(options):
    model, twin = fit_or_warn(ABOAlleleBayes(**options, random_state=0), WORKED), ABOAlleleBayes()
    state = model.__getstate__()
    del state["converged_"], state["n_iter_"]
    twin.__setstate__(state)
    assert twin.converged_ == model.converged_ == (not options)
    assert twin.n_iter_ == model.n_iter_ > model.posterior_["allele_freq"].shape[1]


def test_a_default_fit_reaches_arviz_with_no_warning(worked):
    model, posterior = worked, worked.to_arviz().posterior
    assert float(posterior["allele_freq"].sel(allele="B").mean()) == pytest.approx(
        model.allele_freq_[1]
    )
    assert posterior["phenotype_freq"].dims == ("chain", "draw", "phenotype")


@pytest.mark.parametrize("prior", [0, 1e-3, (1, 1), (1, np.nan, 1), "flat", {"A": 1}])
def test_bad_prior(prior):
    with pytest.raises(ValueError, match="prior"):
        ABOAlleleBayes(prior=prior).fit(WORKED)
