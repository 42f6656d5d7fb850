"""Other imputers, behind one interface: fit a frame, then complete it or a new one."""

import warnings

import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.preprocessing import StandardScaler


def complete_with(imputer, train, new=None):
    with warnings.catch_warnings(action="ignore"):
        values = imputer.fit_transform(train) if new is None else imputer.fit(train).transform(new)
    return pd.DataFrame(values, columns=train.columns)


def standardised(imputer, train, new):
    scaler = StandardScaler().set_output(transform="pandas").fit(train)
    scaled = complete_with(
        imputer, scaler.transform(train), None if new is None else scaler.transform(new)
    )
    return scaled * scaler.scale_ + scaler.mean_


def knn(train, new=None):
    return standardised(KNNImputer(), train, new)


def iterative(train, new=None):
    return complete_with(IterativeImputer(), train, new)


def miss_forest(train, new=None):
    forest = RandomForestRegressor(100, max_features="sqrt", random_state=0)
    return standardised(IterativeImputer(forest, max_iter=5), train, new)


def quick_forest(train, new=None):
    """missForest, with fewer trees and rounds from 20,000 cells on."""
    n_trees, n_rounds = (100, 5) if train.size < 20_000 else (50, 4)
    forest = RandomForestRegressor(n_trees, max_features="sqrt", random_state=0)
    return standardised(IterativeImputer(forest, max_iter=n_rounds), train, new)


def mice_forest(train, new=None):
    import miceforest

    def plain(table):  # LightGBM refuses some column names, and miceforest most indexes.
        names = [f"x{j}" for j in range(table.shape[1])]
        return table.set_axis(names, axis=1).reset_index(drop=True)

    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(plain(train), mean_match_candidates=0, random_state=0)
        kernel.mice(5, num_threads=1)
        if new is not None:
            kernel = kernel.impute_new_data(plain(new))
        # Left to itself, it returns the random starting values of new rows.
        return kernel.complete_data(iteration=5).set_axis(train.columns, axis=1)


PEERS = {
    "KNNImputer": knn,
    "IterativeImputer": iterative,
    "miceforest": mice_forest,
    "missForest": miss_forest,
    "forest": quick_forest,
}
