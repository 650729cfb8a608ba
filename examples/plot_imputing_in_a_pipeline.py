"""
Impute a table inside a pipeline
================================

`DensityImputer` stands where scikit-learn's imputers do. Here two fifths of the cells of the wine
table are hidden, and the imputer is fitted inside each fold of a classifier's cross-validation.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdbn import DensityImputer

table, cultivar = load_wine(return_X_y=True, as_frame=True)
is_hidden = np.random.default_rng(0).random(table.shape) < 0.4
holed = table.mask(is_hidden)

imputers = {
    "Mean": SimpleImputer(),
    "Neighbours": KNNImputer(),
    "Density": DensityImputer(random_state=0),
}
errors = {}
for name, imputer in imputers.items():
    pipeline = make_pipeline(StandardScaler(), imputer, LogisticRegression())
    folds = cross_validate(
        pipeline, holed, cultivar, cv=3, return_estimator=True, return_indices=True
    )
    misses = []
    for fitted, rows in zip(folds["estimator"], folds["indices"]["test"], strict=True):
        truth = fitted[0].transform(table.iloc[rows])
        misses += list((fitted[:-1].transform(holed.iloc[rows]) - truth)[is_hidden[rows]])
    errors[name] = np.sqrt(np.mean(np.square(misses)))
    print(f"{name}: error {errors[name]:.2f}, accuracy {folds['test_score'].mean():.2f}")

figure, ax = plt.subplots(figsize=(6, 2), layout="constrained")
ax.barh(list(errors), list(errors.values()))
ax.set(xlabel="Error on the hidden cells of held-out rows, in standard deviations")
plt.show()
