import numpy as np
import pytest
from allele_support import (
    WORKED,
    WORKED_ESTIMATE,
    abo_log_likelihood,
    abo_phenotypes,
    count_rows,
    quick,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from statsmodels.tools.numdiff import approx_hess

from skbayes_latent import ABOAlleleEM, AlleleEM, Locus

ULCER = [186, 38, 13, 284]


@pytest.mark.parametrize(
    ("locus", "counts", "expected", "tolerance"),
    [
        ("ABO", WORKED, WORKED_ESTIMATE, 1e-6),
        ("ABO", ULCER, [0.2136, 0.0501, 0.7363], 5e-5),
        ("ABO", [212, 103, 39, 148], [0.2945, 0.1540, 0.5515], 5e-5),
        ("ABO", [182, 60, 17, 176], [0.264444, 0.093169, 0.642387], 1e-6),
        ("ABO", [30, 30, 10, 0], [0.380952, 0.380952, 0.238095], 1e-6),
        (Locus.from_dominance("C", "I", "T"), [85, 196, 341], [0.070837, 0.188737, 0.740427], 1e-6),
        ("MNSs", [295, 107, 379, 322, 102, 214], [0.247252, 0.283051, 0.080211, 0.389486], 1e-6),
        ("RhD", [84, 16], [0.6, 0.4], 1e-9),
        # The exact phenotype counts of these frequencies.
        ("A1A2BO", [32, 13, 13, 4, 2, 36], [0.2, 0.1, 0.1, 0.6], 1e-9),
    ],
)
def test_known_estimates(locus, counts, expected, tolerance):
    model = AlleleEM(locus=locus).fit(counts)
    assert_allclose(model.allele_freq_, expected, atol=tolerance, rtol=0)
    assert_allclose(model.transform([counts]), [expected], atol=tolerance, rtol=0)


def test_worked_example_is_there_in_a_few_steps():
    history = ABOAlleleEM().fit(WORKED).history_
    assert_allclose(history[0], [0.2, 0.2, 0.6])
    assert_allclose(history[4], WORKED_ESTIMATE, atol=1e-3)


def test_ulcer_patients():
    model = ABOAlleleEM(init={"O": 0.5, "A": 0.3, "B": 0.2}).fit(ULCER)
    # The published iterate is cut, not rounded, to four decimals.
    assert_allclose(model.history_[1], [0.2321, 0.0550, 0.7129], atol=1e-4)
    assert model.log_likelihood_ == pytest.approx(-511.571, abs=5e-4)
    saturated = np.dot(ULCER, np.log(ULCER) - np.log(sum(ULCER)))
    assert model.hwe_test("g")[:2] == pytest.approx((2 * (saturated - model.log_likelihood_), 1))
    assert model.hwe_test("g").statistic == pytest.approx(0.393, abs=2e-3)  # Exactly, 0.3918.
    # These are from the expected information, which is within 0.1% of the observed here.
    assert_allclose(model.standard_errors_, [0.01353, 0.00685, 0.01447], rtol=1e-3)


@pytest.mark.parametrize("counts", [ULCER, [30, 30, 10, 0]])
def test_standard_errors_invert_the_numerical_hessian(counts):
    model = ABOAlleleEM().fit(counts)
    hessian = approx_hess(
        model.allele_freq_[:2], lambda x: abo_log_likelihood(counts, *x, 1 - x.sum())
    )
    covariance = np.linalg.inv(-hessian)
    assert_allclose(model.standard_errors_**2, [*np.diag(covariance), covariance.sum()], rtol=1e-5)


def test_pearson_statistic():
    model = ABOAlleleEM().fit([182, 60, 17, 176])
    table = model.phenotype_table()
    result, scipy = model.hwe_test(), stats.chisquare(table["observed"], table["expected"], ddof=2)
    assert result.statistic == pytest.approx(1.376, abs=5e-4)
    assert (result.df, result.pvalue) == (1, pytest.approx(scipy.pvalue))


def test_degrees_of_freedom_follow_the_locus():
    assert AlleleEM(locus="MNSs").fit([295, 107, 379, 322, 102, 214]).hwe_test().df == 2
    with pytest.raises(ValueError, match="No degrees of freedom"):
        AlleleEM(locus="RhD").fit([84, 16]).hwe_test()


@pytest.mark.parametrize(
    ("counts", "expected", "df"),
    [
        ([10, 10, 20, 0], [0.5, 0.5, 0], 1),
        ([10**7, 10**7, 2 * 10**7, 0], [0.5, 0.5, 0], 1),
        ([1, 1, 30, 0], [0.5, 0.5, 0], 1),
        ([0, 0, 7, 0], [0.5, 0.5, 0], 1),
        ([0, 0, 0, 9], [0, 0, 1], 0),
        ([9, 0, 0, 0], [1, 0, 0], 0),
        ([30, 0, 0, 10], [0.5, 0, 0.5], 0),
    ],
)
def test_boundary_is_exact_and_flagged(counts, expected, df):
    model = ABOAlleleEM().fit(counts)
    edge = np.isin(expected, [0, 1])
    for freq in (model.allele_freq_, model.transform(counts)[0]):
        assert_allclose(freq, expected, atol=1e-9)
        assert (freq[edge] == np.array(expected)[edge]).all()
    assert (model.on_boundary_ == edge).all()
    assert (np.isnan(model.standard_errors_) == edge).all()
    assert model.n_iter_ < 50
    for method in ("pearson", "g"):
        assert np.isfinite(model.hwe_test(method)).all()
        assert model.hwe_test(method).df == df


def test_one_carrier_in_ten_billion_is_not_rounded_away():
    assert ABOAlleleEM().fit([0, 1, 0, 10**10]).allele_freq_[1] == pytest.approx(5e-11, abs=1e-16)


@quick
@given(count_rows(), st.integers(0, 2**32 - 1))
def test_any_start_climbs_to_the_same_maximum(counts, seed):
    model = ABOAlleleEM(init="random", random_state=seed).fit(counts)
    assert (np.diff(model.log_likelihood_history_) >= -1e-13 * sum(counts)).all()
    assert_allclose(model.allele_freq_, ABOAlleleEM().fit(counts).allele_freq_, atol=1e-7)
    rivals = np.random.default_rng(seed).dirichlet(1e-3 + 1e3 * model.allele_freq_, size=50)
    assert abo_log_likelihood(counts, *rivals.T).max() <= model.log_likelihood_ + 1e-12 * sum(
        counts
    )


@quick
@given(count_rows(6))
def test_likelihood_never_falls_with_four_alleles(counts):
    model = AlleleEM(locus="A1A2BO").fit(counts)
    assert (np.diff(model.log_likelihood_history_) >= -1e-13 * sum(counts)).all()


def profile_deviance(counts, allele, value, top):
    def loss(split):
        freq = np.insert((1 - value) * np.array([split, 1 - split]), allele, value)
        return -abo_log_likelihood(counts, *freq)

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-13})
    return 2 * (top + min(best.fun, loss(0), loss(1)))


@quick
@given(count_rows(), st.sampled_from([0.5, 0.95, 0.999]))
def test_intervals_end_where_the_likelihood_ratio_test_rejects(counts, level):
    model = ABOAlleleEM().fit(counts)
    critical = stats.chi2.ppf(level, 1)
    for allele, row in enumerate(model.summary(level).itertuples()):
        assert 0 <= row.lower <= row.estimate <= row.upper <= 1
        for end in (row.lower, row.upper):
            deviance = profile_deviance(counts, allele, end, model.log_likelihood_)
            if 0 < end < 1:
                assert deviance == pytest.approx(critical, rel=0.01)
            else:
                assert deviance <= critical


def test_homogeneity_matches_the_binomial_g_test_at_rhd():
    table = np.array([[84, 16], [150, 50], [45, 5]])
    expected = stats.chi2_contingency(table, lambda_="log-likelihood")
    result = AlleleEM(locus="RhD").homogeneity_test(table)
    assert result == pytest.approx((expected.statistic, expected.dof, expected.pvalue))


def test_homogeneity_holds_its_level():
    rng = np.random.default_rng(0)
    studies = rng.multinomial(500, abo_phenotypes(0.3, 0.1, 0.6), size=(150, 3))
    results = [ABOAlleleEM().homogeneity_test(study) for study in studies]
    assert results[0].df == 4
    assert stats.kstest([each.pvalue for each in results], "uniform").pvalue > 0.01


def test_many_populations_equal_one_at_a_time():
    rng = np.random.default_rng(1)
    counts = rng.multinomial(rng.integers(1, 200, 12_000), abo_phenotypes(0.4, 0.2, 0.4))
    model = ABOAlleleEM().fit(counts)
    together, table = model.transform(counts), model.population_table(counts)
    for row in rng.integers(len(counts), size=10):
        alone = ABOAlleleEM().fit(counts[row])
        assert_allclose(together[row], alone.allele_freq_, atol=1e-8)
        assert_allclose(
            table.loc[row].drop(columns="n").astype(float), alone.summary().astype(float)
        )


def test_step_limit():
    assert ABOAlleleEM(tol=0, max_iter=40).fit(WORKED).history_.shape == (41, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert not ABOAlleleEM(max_iter=2).fit(WORKED).converged_


def test_restarts_are_seeded():
    paths = [ABOAlleleEM(init="random", n_init=3, random_state=s).fit(WORKED) for s in (0, 0, 1)]
    assert np.array_equal(paths[0].history_, paths[1].history_)
    assert not np.allclose(paths[0].history_[0], paths[2].history_[0])


def test_counts_that_leave_frequencies_open_say_so():
    with pytest.warns(ConvergenceWarning, match="do not determine"):
        model = AlleleEM(locus="MNSs").fit({"MNS": 30})
    assert np.isinf(model.standard_errors_).any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"init": (0, 0.5, 0.5)},
        {"init": (0.5, 0.5)},
        {"init": {"A": 1}},
        {"init": "even"},
        {"n_init": 0},
        {"tol": -1},
        {"max_iter": 0},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ABOAlleleEM(**arguments).fit(WORKED)
