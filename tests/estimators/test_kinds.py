"""What the observed rows plainly show is kept, and what they do not show is admitted."""

import kinds
import numpy as np
import pandas as pd
import pytest
from support import fit_imputer, fit_or_warn, hide
from tables import simulate

from skbayes_latent.models.columns import support
from skbayes_latent.models.table import fitting


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("n_rows", [400, 3000])
def test_a_pair_that_never_occurs_is_not_drawn(n_rows, as_text):
    assert kinds.empty_cell(n_rows, as_text) < 3  # the rule of three


@pytest.mark.parametrize(("n_levels", "share"), [(2, 0.9), (3, 0.5), (7, 0.75)])
def test_two_raters_agree_as_often_in_draws(n_levels, share):
    assert abs(kinds.agreement(n_levels, share)) < 0.02


def test_neither_holds_without_the_levels_link(monkeypatch):
    monkeypatch.setattr(fitting, "calibrate_levels", lambda levels, *rest: levels)
    assert kinds.agreement(3, 0.5) > 0.02
    monkeypatch.setattr(
        fitting, "calibrate_levels", lambda levels, *rest: levels._replace(blends=levels.blends + 1)
    )
    assert kinds.empty_cell(6000) > 3


def test_a_pair_is_kept_out_of_new_rows_and_of_rows_that_lack_both():
    rng = np.random.default_rng(0)
    kind = rng.choice(["car", "bicycle", "bus"], 2000, p=[0.5, 0.4, 0.1])
    fuel = np.where(kind == "bicycle", "none", rng.choice(["petrol", "diesel"], 2000))
    model = fit_imputer(hide(pd.DataFrame({"kind": kind, "fuel": fuel})))
    new = pd.DataFrame({"kind": ["bicycle", None, None] * 300, "fuel": [None, "none", None] * 300})
    drawn = pd.concat(model.sample_imputations(new, 8))
    assert np.mean((drawn["kind"] == "bicycle") != (drawn["fuel"] == "none")) < 0.01


def test_least_squares_on_a_real_table_is_centred_on_the_full_data():
    # A replicate is off by about half a pooled error by chance.
    assert np.abs(kinds.off_centre("datasets/quakes", 8)).max() < 0.3 + 3 * 0.5 / np.sqrt(8)


def test_intervals_admit_that_they_extrapolate(monkeypatch):
    honest = kinds.extrapolated_coverage(0.75, n_seeds=5, fit=fit_or_warn)
    monkeypatch.setattr(support, "DOUBT", 0.0)
    plain = kinds.extrapolated_coverage(0.75, n_seeds=5, fit=fit_or_warn)
    assert plain < 0.8 < honest


def test_a_trend_that_had_turned_is_not_followed_beyond_the_rows():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 600)
    pay = 60 - 0.02 * (age - 50) ** 2 + rng.normal(0, 5, 600)
    table = np.c_[age, np.where(age > 52, np.nan, pay)]
    fills = fit_imputer(table).transform(table)[age > 70, 1]
    assert np.nanmean(table[:, 1]) - 2 < fills.mean() < 60


def test_a_scale_whose_top_is_rare_is_not_passed_by_ordinary_rows():
    rng = np.random.default_rng(1)
    score = rng.normal(size=300)
    pain = np.clip(np.round(3.5 + 2.2 * score + rng.normal(size=300)), 0, 10)
    table = np.c_[score, np.where(rng.random(300) < 0.3, np.nan, pain)]
    assert np.sum(table[:, 1] == np.nanmax(table[:, 1])) < 4
    ordinary = score < score[~np.isnan(table[:, 1])].max()
    assert np.max(kinds.completions(table, 24), axis=0)[ordinary, 1].max() <= np.nanmax(table[:, 1])


def assay(share, sign=1, n_rows=700):
    rng = np.random.default_rng(2)
    marker, limit = rng.normal(size=n_rows), rng.choice([-1.2, -0.6], n_rows)
    level = 0.9 * marker + 0.4 * rng.normal(size=n_rows)
    is_below, is_lost = level < limit, rng.random(n_rows) < share
    table = pd.DataFrame({"marker": marker, "limit": sign * limit})
    return table.assign(
        level=np.where(is_below | is_lost, np.nan, sign * level)
    ), is_below & ~is_lost


@pytest.mark.parametrize(("sign", "side"), [(1, "max_value"), (-1, "min_value")])
def test_values_lost_beside_censored_ones_are_refused_until_the_limits_tell_them_apart(sign, side):
    options = {side: {"level": "limit"}, "passthrough": ["limit"], "n_components": 1}
    fit_imputer(assay(0.0, sign)[0], **options)
    table, is_censored = assay(0.1, sign)
    with pytest.raises(ValueError, match=r"'level'.*simply lost"):
        fit_imputer(table, **options)
    table["limit"] = table["limit"].where(is_censored)
    with pytest.warns(UserWarning, match="limit"):
        fills = sign * fit_imputer(table, **options).transform(table)["level"]
    is_lost = table["level"].isna() & ~is_censored
    assert np.std((fills - 0.9 * table["marker"])[is_lost]) < 0.15


def test_no_seed_of_a_long_normal_table_gets_a_mixture_and_a_slight_curve_does():
    def size(curvature, seed):
        table, hidden = simulate(2500, 8, curvature=curvature, seed=seed)
        return fit_imputer(table.mask(hidden), n_walkers=1, n_draws=1).n_components_

    assert {size(0.0, seed) for seed in range(10)} == {1}
    assert size(0.15, 0) > 1
