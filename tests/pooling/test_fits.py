"""Pooling identical fits gives that fit's own table."""

import subprocess
import sys

import lifelines
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

from skbayes_latent import pool, pool_test

OWN = ["estimate", "std_error", "lower", "upper", "p_value"]


def by_clinic(table):
    return {"cov_type": "cluster", "cov_kwds": {"groups": table["clinic"]}, "use_t": True}


def ols(table):
    return smf.ols("y ~ x + arm", table)


MODELS = {
    "ols": lambda t: ols(t).fit(),
    "hc3": lambda t: ols(t).fit(cov_type="HC3"),
    "hac": lambda t: ols(t).fit(cov_type="HAC", cov_kwds={"maxlags": 2}, use_t=True),
    "clustered": lambda t: ols(t).fit(**by_clinic(t)),
    "clustered later": lambda t: ols(t).fit().get_robustcov_results("cluster", groups=t["clinic"]),
    "wls": lambda t: smf.wls("y ~ x + arm", t, weights=t["weight"]).fit(),
    "glm": lambda t: smf.glm("visits ~ x + arm", t, family=sm.families.Poisson()).fit(),
    "clustered glm": lambda t: smf.glm("y ~ x + arm", t).fit(**by_clinic(t)),
    "gee": lambda t: smf.gee("y ~ x + arm", "clinic", t).fit(),
    "reduced gee": lambda t: smf.gee("y ~ x + arm", "clinic", t).fit(cov_type="bias_reduced"),
    "logit": lambda t: smf.logit("event ~ x + arm", t).fit(disp=False),
    "clustered logit": lambda t: smf.logit("event ~ x + arm", t).fit(disp=False, **by_clinic(t)),
    "counts": lambda t: smf.negativebinomial("visits ~ x + arm", t).fit(disp=False),
    "ordered": lambda t: OrderedModel.from_formula("grade ~ x + arm", t).fit(method="bfgs", disp=0),
    "phreg": lambda t: smf.phreg("time ~ x + arm", t, status="event").fit(),
    "clustered phreg": lambda t: smf.phreg("time ~ x + arm", t).fit(groups=t["clinic"]),
    "quantile": lambda t: smf.quantreg("y ~ x + arm", t).fit(0.3),
    "rlm": lambda t: smf.rlm("y ~ x + arm", t).fit(cov="H2"),
}


@pytest.mark.parametrize("name", MODELS)
def test_statsmodels(study, name):
    fit = MODELS[name](study)
    table = pool([fit] * 3, level=0.9)
    assert list(table.index) == fit.model.exog_names
    own = np.column_stack([fit.params, fit.bse, fit.conf_int(0.1), fit.pvalues])
    assert_allclose(table[OWN], own)
    assert (table["fraction_missing_info"] == 0).all()

    test = pool_test([fit] * 3, "arm")
    wald = fit.wald_test(np.eye(len(table))[table.index.str.startswith("arm")], scalar=True)
    assert test.pvalue == pytest.approx(wald.pvalue)


def test_a_fit_to_arrays_has_the_names_of_its_summary(study):
    fit = sm.OLS(study["y"].to_numpy(), sm.add_constant(study["x"].to_numpy())).fit()
    assert list(pool([fit] * 2).index) == ["const", "x1"]


@pytest.mark.parametrize("as_arrays", [False, True])
def test_multinomial_rows_name_their_outcome(study, as_arrays):
    y, X = study["grade"], sm.add_constant(study[["x", "weight"]])
    named = sm.MNLogit(y, X).fit(disp=False)
    fit = sm.MNLogit(y.to_numpy(), X.to_numpy()).fit(disp=False) if as_arrays else named
    table = pool([fit] * 3)
    assert table.index.tolist() == [(k, name) for k in "59" for name in fit.model.exog_names]
    assert_allclose(table[["lower", "upper"]], named.conf_int())
    assert_allclose(table.loc["9", "estimate"], named.params[1])

    name = fit.model.exog_names[1]
    wald = named.wald_test(np.eye(6)[[1, 4]], scalar=True)
    assert pool_test([fit] * 3, name).pvalue == pytest.approx(wald.pvalue)
    assert pool_test([fit] * 3, ("9", name)).pvalue == pytest.approx(named.pvalues.loc["x", 1])


def test_a_table_of_parameters_keeps_its_labels(study):
    fit = sm.tsa.VAR(study[["x", "y"]]).fit(1)
    row = pool([fit] * 2).loc["y", "L1.x"]
    assert_allclose(row[OWN[:2]], [fit.params.loc["L1.x", "y"], fit.bse.loc["L1.x", "y"]])


def test_mixed_models_give_variances_in_the_outcomes_units(study):
    options = {"groups": "clinic", "re_formula": "~x", "vc_formula": {"arm": "0 + arm"}}
    shifts = 8 * np.random.default_rng(0).normal(size=36)[study.groupby(["clinic", "arm"]).ngroup()]
    fit = smf.mixedlm("y ~ x", study.assign(y=study["y"] + shifts), **options).fit()
    table = pool([fit] * 3)
    variances = fit.cov_re.to_numpy()[np.tril_indices(2)]
    assert_allclose(table["estimate"], [*fit.fe_params, *variances, *fit.vcomp])
    assert_allclose(table[["lower", "upper"]][:2], fit.conf_int()[:2])
    assert_allclose(table["p_value"], fit.pvalues)


def test_the_error_of_a_variance_is_that_of_the_analysis_of_variance(study):
    row = pool([smf.mixedlm("y ~ 1", study, groups="clinic").fit()] * 2).loc["clinic Var"]
    clinics = study.groupby("clinic")["y"]
    between, within = 20 * clinics.mean().var(), clinics.var().mean()
    assert row["estimate"] == pytest.approx((between - within) / 20, rel=1e-3)
    exact = np.sqrt(2 * between**2 / 11 + 2 * within**2 / 228) / 20
    assert row["std_error"] == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("name", ["logit", "glm", "gee", "counts", "multinomial"])
def test_marginal_effects(study, name):
    models = {**MODELS, "multinomial": lambda t: smf.mnlogit("grade ~ x + arm", t).fit(disp=False)}
    margins = models[name](study).get_margeff()
    table, own = pool([margins] * 3), margins.summary_frame()
    assert table.index.equals(own.index)
    assert_allclose(table[OWN], own.iloc[:, [0, 1, 4, 5, 3]])


@pytest.mark.parametrize("name", ["ols", "clustered", "logit"])
@pytest.mark.parametrize("hypothesis", ["arm[T.b] - arm[T.c]", "x = 1, arm[T.b] + x = 0.5"])
def test_contrasts(study, name, hypothesis):
    test = MODELS[name](study).t_test(hypothesis)
    table, own = pool([test] * 3), test.summary_frame()
    assert table.index.equals(own.index)
    assert_allclose(table[OWN], own.iloc[:, [0, 1, 4, 5, 3]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:lifelines")
@pytest.mark.parametrize(
    ("fitter", "options"),
    [
        (lifelines.CoxPHFitter, {}),
        (lifelines.CoxPHFitter, {"cluster_col": "clinic"}),
        (lifelines.WeibullAFTFitter, {}),
    ],
)
def test_lifelines(study, fitter, options):
    fit = fitter().fit(study, "time", "event", formula="x + arm", **options)
    table, own = pool([fit] * 3, exponentiate=True), fit.summary
    assert table.index.equals(own.index)
    columns = ["exp(coef)", "se(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    assert_allclose(table[OWN], own[columns])
    assert pool_test([fit] * 3, "x").pvalue == pytest.approx(own["p"].min())
    if options:
        with pytest.raises(ValueError, match="cluster_col"):
            pool_test([fit] * 3, "arm")
    else:
        arms = own.index.get_level_values(-1).str.startswith("arm")
        effects, covariance = own["coef"][arms], fit.variance_matrix_.loc[arms, arms]
        wald = effects @ np.linalg.solve(covariance, effects)
        assert pool_test([fit] * 3, "arm").statistic == pytest.approx(wald / 2)


def test_a_lifelines_distribution_is_tested_against_its_own_values(study):
    fit = lifelines.WeibullFitter().fit(study["time"], study["event"])
    assert_allclose(pool([fit] * 2)["p_value"], fit.summary["p"])


def test_fits_are_matched_by_name(study):
    first = smf.ols("y ~ x + weight", study).fit()
    same, turned = (smf.ols(f"y ~ {f}", study[20:]).fit() for f in ("x + weight", "weight + x"))
    pd.testing.assert_frame_equal(pool([first, turned]), pool([first, same]))
    tests = [pool_test([first, second], ["Intercept", "x"]) for second in (same, turned)]
    assert tests[0].statistic == pytest.approx(tests[1].statistic)


@pytest.mark.parametrize("model", [smf.ols, smf.phreg])
def test_fits_whose_terms_differ_are_refused(study, model):
    fits = [model(f"time ~ x + {name}", study).fit() for name in ("weight", "weight", "y")]
    with pytest.raises(ValueError, match="imputation 0: 'weight'; only in imputation 2: 'y'"):
        pool(fits)


def test_results_without_estimates_and_errors_are_refused(study):
    fit = MODELS["logit"](study)
    for fits, message in [
        (fit, "list of fits"),
        ([fit.f_test("x")] * 2, "pool_test"),
        ([fit.get_margeff(at="all")] * 2, "at='all'"),
        ([lifelines.KaplanMeierFitter().fit(study["time"])] * 2, "KaplanMeierFitter"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pool(fits)


def test_the_package_imports_neither_library():
    code = "import sys, skbayes_latent; assert not {'statsmodels', 'lifelines'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
