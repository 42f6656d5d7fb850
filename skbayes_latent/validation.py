"""Check an imputer on the caller's own table, by hiding cells whose values are known."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.estimators.base import seed_from
from skbayes_latent.estimators.imputer import BayesianImputer
from skbayes_latent.gap_patterns import trials, unsupported_shares
from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.tables import Table


def check_imputation(
    X: Any,
    imputer: BayesianImputer | None = None,
    *,
    share: float = 0.1,
    level: float = 0.9,
    random_state: Any = None,
) -> pd.DataFrame:
    """Hide some observed cells of X, impute them, and report how well that went in each column.

    Cells are hidden in the table's own patterns: some rows take on the gaps of others, so that
    columns which go missing together are hidden together. Columns with too few gaps for that are
    judged in a fit of their own, with cells hidden at random. If the real gaps depend on their
    own unseen values, they are filled worse than this shows, and no check on the table can tell.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    imputer : BayesianImputer, default=None
        A copy of it is fitted. None takes the default one.
    share : float, default=0.1
        The share of the observed cells to hide. Columns with more gaps give more of them.
    level : float, default=0.9
        The level of the intervals.
    random_state : int, RandomState or Generator, default=None

    Returns
    -------
    DataFrame
        One row a column of X. ``error`` is the root mean square error, or the share of wrong
        levels. ``baseline_error`` is that of the mean, or of the commonest level, and
        ``error_ratio`` divides the one by the other. ``coverage`` is the share of the
        ``n_hidden`` cells inside their intervals, to compare with ``level``. ``unsupported``
        is the share of the column's real gaps whose rows are unlike any in which it is observed.
        Those fills are extrapolations, of which the other figures say nothing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skbayes_latent import check_imputation
    >>> report = check_imputation(load_iris(as_frame=True).data, random_state=0)
    >>> bool(report.loc["petal length (cm)", "error_ratio"] < 0.5)
    True
    """
    if not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1; got {share!r}.")
    rng = np.random.default_rng(seed_from(random_state))
    model = BayesianImputer() if imputer is None else clone(imputer)
    frame = pd.DataFrame(as_cells(X))
    known = Table.learn(frame, model.categorical_features, model.missing_values, model.passthrough)
    model.set_params(add_indicator=False, keep_empty_features=True, sample_posterior=False)
    # With cells hidden, a column could pass for another kind.
    model.set_params(categorical_features=known.categorical, passthrough=known.carried)
    if model.random_state is None:
        model.set_params(random_state=int(rng.integers(2**31)))

    observed = ~np.isnan(known.values)
    figures = np.tile([0, np.nan, np.nan, np.nan], (frame.shape[1], 1))
    for hidden, judged in trials(observed, known.missing, share, rng):
        figures[judged] = _judge(model, known, hidden, level)[judged]
    report = pd.DataFrame(
        figures, frame.columns, ["n_hidden", "error", "baseline_error", "coverage"]
    )
    report.insert(3, "error_ratio", report["error"] / report["baseline_error"])
    unsupported = unsupported_shares(known.values, known.missing, known.categorical)
    return report.astype({"n_hidden": int}).assign(level=level, unsupported=unsupported)


def _judge(model: BayesianImputer, known: Table, hidden: Booleans, level: float) -> Floats:
    """Fit without the hidden cells. Return each column's count, two errors and coverage."""
    masked = known.cells.mask(hidden)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gaps remain in")  # These fills go nowhere.
        model.fit(masked)
        fills, lower, upper = (
            Table.read(each, as_cells(each), known.schema, np.nan).values
            for each in (model.transform(masked), *model.imputation_interval(masked, level))
        )
    rows = []
    for j, (cells, is_category) in enumerate(zip(hidden.T, known.categorical, strict=True)):
        truth, rest = known.values[cells, j], known.values[~cells & ~known.missing[:, j], j]
        errors = _errors(truth, fills[cells, j], rest, is_category)
        low, high = lower[cells, j], upper[cells, j]
        slack = 1e-9 * (np.abs(low) + np.abs(high))  # An end may sit on a decimal such as 0.3.
        covered = np.where(np.isnan(low), np.nan, (low - slack <= truth) & (truth <= high + slack))
        rows.append([len(truth), *errors, covered.mean() if len(truth) else np.nan])
    return np.array(rows)


def _errors(truth: Floats, fills: Floats, rest: Floats, is_category: bool) -> list[float]:
    if not len(truth):
        return [np.nan, np.nan]
    if is_category:
        return [np.mean(truth != each) for each in (fills, np.bincount(rest.astype(int)).argmax())]
    return [np.sqrt(np.mean((truth - each) ** 2)) for each in (fills, rest.mean())]
