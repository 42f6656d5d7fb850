"""From a table with gaps to pooled odds ratios, beside the answer with no gaps."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.datasets import load_breast_cancer

from skbayes_latent import BayesianImputer, pool, pool_test

cancer = load_breast_cancer(as_frame=True)
names = ["radius", "texture", "smoothness"]
full = pd.DataFrame({name: cancer.data[f"mean {name}"] for name in names})
full = (full - full.mean()) / full.std()

# Malignant tumours lose more measurements, so the complete rows are a biased sample.
malignant = (cancer.target == 0).astype(int)
chance = np.where(malignant, 0.35, 0.1)[:, None]
gappy = full.mask(np.random.default_rng(0).random(full.shape) < chance)

# For inference the outcome belongs in the imputation. Left out, it would weaken every effect.
table = gappy.assign(malignant=malignant)
imputer = BayesianImputer(categorical_features=["malignant"], random_state=0).fit(table)


def analyse(data):
    return smf.logit("malignant ~ radius + texture + smoothness", data).fit(disp=False)


fits = [analyse(each) for each in imputer.sample_imputations(table, 40)]
pooled = pool(fits, exponentiate=True)
pooled["no gaps"] = np.exp(analyse(full.assign(malignant=malignant)).params)
pooled["complete rows"] = np.exp(analyse(table.dropna()).params)
print("Odds ratios, for one standard deviation")
print(pooled.round(3).to_string())

test = pool_test(fits, ["texture", "smoothness"])
print(
    f"\nTexture and smoothness together: F({test.df[0]}, {test.df[1]:.0f}) = "
    f"{test.statistic:.1f}, p = {test.pvalue:.1g}"
)
