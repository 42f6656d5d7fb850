"""The published worked example of a regression with gaps, and RStan's answers for it.

y = 2 x1 + 3 x2 + noise of sd 0.5, with seven values of x1 and five of x2 hidden.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes_latent import BayesianMissingRegressor, plot

# x1, x2, y
_ROWS = [
    (-3.0150087, 0.8224304, -3.5474533),
    (-2.0796367, 1.0398335, -1.4325317),
    (-2.232987, 1.1210478, -0.9401105),
    (-2.8172679, -1.5561365, -10.7433671),
    (-1.2279092, 0.5832502, -0.6014049),
    (-2.1656119, 1.5512307, 0.3979848),
    (-1.0271256, 1.2240323, 1.4461063),
    (-0.283466, 1.1681719, 3.3905226),
    (-1.744763, 2.0518301, 3.1254418),
    (-1.6334189, 1.3834487, 0.6055146),
    (-0.8192108, 2.2543968, 5.4048861),
    (-1.3568079, 1.6684795, 1.3956139),
    (-0.7046781, 1.7936807, 3.1889774),
    (-1.8120819, 3.2153371, 4.361688),
    (-0.4087949, 3.8920564, 10.9359402),
    (-2.0551791, 2.0741935, 1.9299091),
    (-1.1615289, 3.7516962, 7.7151888),
    (-1.8406299, 1.7685126, 1.7925101),
    (-1.3740456, 2.5434525, 4.5620398),
    (-1.3664153, 1.0109986, 1.2107255),
    (-1.3189724, 2.3155315, 3.385288),
    (-2.6820334, 4.4423275, 8.2837741),
    (-2.7232567, 2.5496929, 2.7953275),
    (-0.326474, 1.9707566, 5.1704778),
    (-2.5957556, 1.1692166, -2.3269244),
    (-0.8401562, 3.2464344, 8.2907162),
    (-1.8825776, 0.6242447, -1.4520879),
    (-1.7407786, 1.6688916, 1.5948284),
    (-1.6176379, 2.9809115, 5.5199313),
    (-2.7114817, 4.1907706, 7.1706177),
]
_FULL = pd.DataFrame(_ROWS, columns=["x1", "x2", "y"], index=range(1, 31))

TRUE_X, Y = _FULL[["x1", "x2"]], _FULL["y"]
X = TRUE_X.copy()
X.loc[[2, 10, 13, 14, 19, 23, 26], "x1"] = np.nan
X.loc[[10, 15, 20, 21, 24], "x2"] = np.nan

PUBLISHED = pd.DataFrame.from_dict(
    {
        "intercept": (0.0, 0.36, -0.72, 0.7),
        "x1": (2.01, 0.16, 1.7, 2.34),
        "x2": (2.98, 0.09, 2.81, 3.15),
        "noise_std": (0.52, 0.1, 0.37, 0.76),
        "x1 row 2": (-2.19, 0.27, -2.71, -1.65),
        "x1 row 10": (-1.8, 0.76, -3.32, -0.32),
        "x1 row 13": (-1.12, 0.26, -1.62, -0.62),
        "x1 row 14": (-2.5, 0.27, -3.03, -1.97),
        "x1 row 19": (-1.52, 0.26, -2.03, -1.0),
        "x1 row 23": (-2.33, 0.26, -2.84, -1.81),
        "x1 row 26": (-0.79, 0.28, -1.35, -0.24),
        "x2 row 10": (1.43, 0.53, 0.38, 2.47),
        "x2 row 15": (3.91, 0.21, 3.51, 4.33),
        "x2 row 20": (1.34, 0.18, 0.97, 1.68),
        "x2 row 21": (2.03, 0.18, 1.67, 2.4),
        "x2 row 24": (1.95, 0.2, 1.56, 2.34),
    },
    orient="index",
    columns=["mean", "sd", "lower", "upper"],
)


def table_of(model):
    """Return a fitted model's answers, in the rows and columns of the published table."""
    table = model.summary()[PUBLISHED.columns]
    draws = np.array(model.sample_imputations(X, 2000, y=Y))
    lower, upper = model.imputation_interval(X, y=Y)
    for j, i in np.argwhere(X.isna().to_numpy().T):
        cell = draws[:, i, j]
        name = f"{X.columns[j]} row {X.index[i]}"
        table.loc[name] = cell.mean(), cell.std(), lower.iloc[i, j], upper.iloc[i, j]
    return table


if __name__ == "__main__":
    fitted = BayesianMissingRegressor(predictor_model="independent", prior="flat", random_state=0)
    fitted.fit(X, Y)
    print(pd.concat({"ours": table_of(fitted), "RStan": PUBLISHED}, axis=1).round(2).to_string())

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
    plot.missing_cells(fitted, X, y=Y, truth=TRUE_X, ax=left)
    plot.traces(fitted, "noise_std", ax=right)
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/worked_regression.png", dpi=120)
