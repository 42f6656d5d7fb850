import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from skbayes_latent import pool, pool_test


def completions(n_imputations):
    i = np.arange(40)
    for j in range(1, n_imputations + 1):
        y = 0.4 * (i % 3) + np.sin(i**2) + (i < 14) * np.sin(i * j + j**2)
        yield pd.DataFrame({"x": np.cos(i), "k": i % 3, "y": y})


def fit_each(n_imputations, formula="y ~ x + C(k)", **options):
    return [smf.ols(formula, each).fit(**options) for each in completions(n_imputations)]


# From R's mitml 0.4.5, which computes mice's D1. With the same tables, the fits of
# lm(y ~ x + factor(k)) and lm(y ~ x) go to testModels(full, null, method = "D1", df.com = df).
@pytest.mark.parametrize(
    ("n_imputations", "df", "expected"),
    [
        (10, np.inf, [2.2405468257, 2, 221.2116893359, 0.1088096460]),
        (10, 36, [2.2405468257, 2, 27.3725249887, 0.1255575668]),
        (4, 20, [1.6600907737, 2, 4.6021027668, 0.2865467767]),
        (3, np.inf, [2.3899545993, 2, 15.5238947551, 0.1244909042]),
        (2, np.inf, [2.0279296496, 2, 4.1508204561, 0.2430015071]),
    ],
)
def test_matches_mitml(n_imputations, df, expected):
    test = pool_test(fit_each(n_imputations, use_t=False), "C(k)", df_complete=df)
    assert_allclose([test.statistic, *test.df, test.pvalue], expected, rtol=1e-8)


def test_fits_bring_their_own_degrees_of_freedom():
    given = pool_test(fit_each(10, use_t=False), ["C(k)[T.1]", "C(k)[T.2]"], df_complete=36)
    assert pool_test(fit_each(10), "C(k)") == given


@pytest.mark.parametrize("use_t", [False, True])
def test_one_parameter_and_few_imputations_give_rubins_rules(use_t):
    fits = fit_each(4, use_t=use_t)
    test, row = pool_test(fits, "x"), pool(fits).loc["x"]
    assert_allclose([*test.df, test.pvalue], [1, row["df"], row["p_value"]])


@pytest.mark.parametrize("n_imputations", [2, 3, 4, 10])
def test_few_degrees_of_freedom_stay_positive_and_below_the_complete_datas(n_imputations):
    fits = fit_each(n_imputations)
    for df in range(1, 16):
        assert 0 < pool_test(fits, "C(k)", df_complete=df).df[1] < df


def test_units_do_not_matter():
    scaled = fit_each(5, "y ~ I(x * 100000000) + k")
    expected = pool_test(fit_each(5, "y ~ x + k"), ["x", "k"]).statistic
    assert pool_test(scaled, ["I(x*100000000)", "k"]).statistic == pytest.approx(expected, rel=1e-5)


def test_every_term_of_a_formula_gives_the_fits_own_test(study):
    table = study.assign(band=pd.cut(study["weight"], 3))
    formula = "y ~ arm * band + arm:x + C(grade, levels=[9, 5, 2]) + bs(time, df=4) + weight"
    fit = smf.ols(formula, table).fit()
    for term, own in fit.wald_test_terms(scalar=True).table[1:].iterrows():
        test = pool_test([fit] * 3, term)
        assert_allclose([test.statistic, test.pvalue, *test.df], own.astype(float))
    assert pool_test([fit] * 3, ["arm", "arm:band", "arm[T.b]"]).df[0] == 6


def test_what_cannot_be_tested_is_named(study):
    fits = fit_each(2)
    margins = smf.mnlogit("grade ~ x", study).fit(disp=False).get_margeff()
    for arguments, message in [
        ((fits, "k"), r"named 'k'. They are 'Intercept', 'C\(k\)"),
        ((fits, []), "empty"),
        ((fits[:1], "x"), "2 or more"),
        (([margins] * 2, "x"), "singular"),
        (([each.t_test("x, Intercept") for each in fits], ["c0", "c1"]), "covariances"),
    ]:
        with pytest.raises(ValueError, match=message):
            pool_test(*arguments)
