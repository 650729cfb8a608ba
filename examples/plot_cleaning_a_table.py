"""
Clean a messy table
===================

A table of flowers has gaps, an identifier and slips of the pen. The detector finds the odd cells.
Those become gaps too, and the imputer fills all gaps.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

from skdbn import DensityImputer, DensityOutlierDetector

iris = load_iris(as_frame=True)
truth = iris.data.assign(species=iris.target_names[iris.target])
truth.insert(0, "tag", [f"F{k:03}" for k in truth.index])

is_gap = (np.random.default_rng(0).random(truth.shape) < 0.05) & (truth.columns != "tag")
messy = truth.mask(is_gap)
messy.loc[[12, 70], "petal length (cm)"] = 10 * truth["petal length (cm)"]
messy.loc[130, "sepal length (cm)"] = 0.74
messy.loc[[30, 110], "petal width (cm)"] = [2.0, 0.2]  # ordinary, but for another species

# %%
# A score below -8 is four deviations from what the rest of the row leads one to expect.

cells = DensityOutlierDetector(random_state=0).fit(messy).score_cells(messy)
is_wrong = cells < -8
clean = DensityImputer(random_state=0).fit_transform(messy.mask(is_wrong))
for row, column in zip(*np.nonzero(is_wrong), strict=True):
    was, now, true = (table.iat[row, column] for table in (messy, clean, truth))
    print(f"{truth['tag'][row]}, {truth.columns[column]}: {was} -> {now:.10} (truly {true})")

# %%
# The ten rows with the oddest cells.

shown = cells.min(axis=1).nsmallest(10).index
surprise, values = (table.loc[shown].drop(columns="tag") for table in (-cells, messy))
figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
image = axes.imshow(surprise, cmap="Reds", vmin=0, vmax=20, alpha=0.7, aspect="auto")
for (row, column), value in np.ndenumerate(values.fillna("").to_numpy()):
    axes.text(column, row, value, ha="center", va="center")
axes.set_xticks(range(values.shape[1]), values.columns)
axes.set_yticks(range(len(shown)), truth["tag"][shown])
figure.colorbar(image, label="Surprise (nats)", extend="max")
plt.show()
