"""Logistic and multinomial regression with gaps in the predictors."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from skbayes_latent._typing import Floats
from skbayes_latent.estimators.base import atomic, tail_probabilities
from skbayes_latent.estimators.reports import arviz_data
from skbayes_latent.estimators.supervised import SupervisedEstimator
from skbayes_latent.inputs.outcomes import learn_classes, read_classes
from skbayes_latent.models.outcomes.logistic import Logistic


class BayesianMissingClassifier(ClassifierMixin, SupervisedEstimator):
    """Bayesian logistic regression that integrates out the gaps in X, at `fit` and at `predict`.

    It takes two or more classes, of any label type, and gaps in y. Gaps must be missing at random.

    Parameters
    ----------
    formula, groups, slopes, predictor_model, fit_intercept, moves
        As for `BayesianMissingRegressor`.
    prior : {"auto", "ridge", "flat"}, default="auto"
        ``"auto"`` is weak from two rows a term on, and keeps separated or rare classes finite.
        ``"flat"`` does not: under separation it has no posterior, and warns.
    n_walkers, n_draws, n_jobs, random_state, verbose
        As for `BayesianMissingRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_coefficients), or (n_classes, n_coefficients) for more than two
        Posterior means of the log odds against the first class, as is `intercept_`.
    coef_names_ : ndarray of shape (n_coefficients,)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    posterior_ : dict of ndarray of shape (n_walkers, n_draws, ...)
        ``coef`` and ``intercept``, with an axis of classes if there are more than two, and the
        random effects' rows of `summary`.
    converged_ : bool
    n_iter_ : int
    categories_, passthrough_, feature_importances_, n_features_in_, feature_names_in_
        As for `BayesianMissingRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes_latent import BayesianMissingClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 2))
    >>> y = np.where(2 * X[:, 0] + rng.logistic(size=1000) > 0, "ill", "well")
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> model = BayesianMissingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[2, 0], [-2, np.nan]]).tolist()
    ['ill', 'well']
    >>> model.predict_proba([[np.nan, 0]]).round(1)
    array([[0.5, 0.5]])
    """

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Sample the coefficients, the predictors' distribution and the missing cells."""
        table, groups, intercept = self._learn_predictors(X)
        self.classes_, codes = learn_classes(y, len(table.values))
        outcome = Logistic(len(self.classes_))
        draws = self._sample(table, groups, intercept, codes, outcome)
        del draws["noise_std"]
        against_first = outcome.contrasts - outcome.contrasts[:, :1]
        draws["coef"] = against_first.T @ draws["coef"]
        draws["intercept"] = draws["intercept"] @ against_first
        draws = self._without_intercept(draws, table)
        own = slice(int(len(self.classes_) == 2), None)
        self.coef_ = draws["coef"].mean(axis=(0, 1))[own]
        self.intercept_ = draws["intercept"].mean(axis=(0, 1))[own]
        if len(self.classes_) == 2:
            draws |= {name: draws[name][:, :, 1].copy() for name in ("coef", "intercept")}
        self.posterior_ = draws
        return self

    def _standard_outcome(self, y: Any, n_rows: int) -> Floats:
        codes = read_classes(y, self.classes_, n_rows)
        if (codes < 0).any():
            raise ValueError(
                f"Row {np.argmax(codes < 0)} of y holds a class that fit never saw. The classes "
                f"are {self.classes_.tolist()}."
            )
        return codes

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, averaged over the coefficients and the row's gaps."""
        model, query = self._prepare(X)
        return np.ascontiguousarray(model.probabilities(query)[0])

    def predict_proba_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the ends of each probability's central interval, shaped as `predict_proba` is.

        It spans what the coefficients and the row's gaps might be.
        """
        model, query = self._prepare(X)
        lower, upper = model.probabilities(query, tail_probabilities(level))
        return lower, upper

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`, over the rows where y is known."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        codes = read_classes(y, self.classes_, len(likeliest))
        known = ~np.isnan(codes)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(codes[known], likeliest[known], sample_weight=weights))

    def to_arviz(self) -> Any:
        """Return the draws as the `DataTree` that ArviZ reads."""
        check_is_fitted(self)
        labels = {"coef": {"feature": list(self.coef_names_)}}
        if len(self.classes_) > 2:
            classes = {"class": list(self.classes_)}
            labels = {"coef": classes | labels["coef"], "intercept": classes}
        return arviz_data(self.posterior_, labels)
