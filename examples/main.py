"""Hide cells of a real table, and cross-validate four ways of predicting through the gaps."""

import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_latent import BayesianImputer, BayesianMissingRegressor

warnings.filterwarnings("ignore", r"\[IterativeImputer\] Early stopping")

full, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
hidden = np.random.default_rng(0).random(full.shape) < 0.25
X = full.mask(hidden)
print(f"Diabetes: {len(X)} patients, {hidden.sum()} of {X.size} cells hidden.\n", flush=True)

folds, results = KFold(5, shuffle=True, random_state=0), {}
regressor = BayesianMissingRegressor(random_state=0)
for step in (SimpleImputer(), IterativeImputer(), BayesianImputer(random_state=0), regressor):
    model = step if step is regressor else make_pipeline(step, StandardScaler(), BayesianRidge())
    errors = (step.fit_transform(X, y) - full) / full.std()
    results[type(step).__name__] = {
        "error of the fills (sd)": np.sqrt(np.mean(errors.to_numpy()[hidden] ** 2)),
        "cross-validated R2": cross_val_score(model, X, y, cv=folds).mean(),
    }
print(pd.DataFrame(results).T.round(3))
print("\nThe regressor's posterior, with the gaps integrated out:")
print(regressor.summary().round(2))
