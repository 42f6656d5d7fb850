"""m imputations of the fitted table are worth m. Those of other rows say when they share draws."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from kinds import completions, worth
from numpy.testing import assert_array_equal
from scipy import stats
from support import fit_imputer, hide, mixed_frame, normal_table

N_SEEDS = 14


def trial():
    """A skewed score, a rating and a level, in a short table that lacks half of its outcomes."""
    rng = np.random.default_rng(0)
    before, arm = rng.gamma(3, 5, 90), rng.random(90) < 0.5
    after = np.round(before * rng.lognormal(-0.3 * arm, 0.4))
    table = pd.DataFrame({"before": before, "arm": arm, "mood": np.digitize(after, [8, 14, 22])})
    return table.assign(
        after=np.where(rng.random(90) < 0.5, np.nan, after), mood=hide(table)["mood"]
    )


def statistics(table):
    return [table["after"].mean(), table["after"].corr(table["before"]), table["mood"].mean()]


def least_worth(n_statistics):
    return n_statistics * (N_SEEDS - 1) / stats.chi2.ppf(0.999, n_statistics * (N_SEEDS - 1))


def test_imputations_are_worth_their_number_and_are_not_if_they_share_draws():
    assert worth(trial(), statistics, 32, N_SEEDS) > least_worth(2)

    def shared(table, n_imputations, seed):
        model = fit_imputer(table[:-1], n_walkers=2, n_draws=1, random_state=seed)
        with pytest.warns(UserWarning, match="32 imputations share the 2 draws"):
            return model.sample_imputations(table, n_imputations)

    assert worth(trial(), statistics, 32, N_SEEDS, shared) < least_worth(2)


def test_those_of_a_wide_table_are_too():
    rng = np.random.default_rng(0)
    table = hide(rng.normal(size=(25, 2)) @ rng.normal(size=(2, 310)) + rng.normal(size=(25, 310)))
    columns = np.flatnonzero(np.isnan(table).sum(axis=0) > 4)[:20]
    assert worth(table, lambda each: each[:, columns].mean(axis=0), 8, N_SEEDS) > least_worth(20)


def test_every_seed_makes_the_same_choices():
    table = hide(mixed_frame(120))
    models = [fit_imputer(table, random_state=seed) for seed in range(4)]
    encodings = [each._table_model_.model.encoding for each in models]
    assert len({each.n_components_ for each in models}) == 1
    assert (
        len({pickle.dumps((each.scales.there, each.levels.embeddings)) for each in encodings}) == 1
    )
    assert len({each.transform(table)["size"].sum() for each in models}) == 4


def test_the_fitted_table_is_known_in_any_order_and_after_pickling():
    table = hide(mixed_frame(60))
    model = pickle.loads(pickle.dumps(fit_imputer(table, n_walkers=2, n_draws=1)))
    with warnings.catch_warnings(action="error"):
        model.sample_imputations(table[::-1], 3)
        model.sample_imputations(table[1:], 2)
        model.sample_imputations(table.dropna(), 3)
    for other in (table[1:], table.assign(size=table["size"].to_numpy()[::-1])):
        with pytest.warns(UserWarning, match="not independent") as caught:
            model.sample_imputations(other, 3)
        assert caught[0].filename == __file__


def test_more_imputations_leave_whole_packs_as_they_were_with_any_n_jobs():
    table = hide(normal_table(60))
    assert_array_equal(completions(table, 16), completions(table, 27, n_jobs=2)[:16])
