"""
Model a table of labels and numbers
===================================

`MixedRBM` and its baseline take a frame as it is, and `sample` gives one back.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from skdbn import LatentClassModel, MixedRBM, compare_models

wine = load_wine(as_frame=True)
frame = wine.data[["alcohol", "flavanoids", "color_intensity", "proline"]].assign(
    cultivar=wine.target.map(dict(enumerate("ABC"))),
    is_pale=wine.data["hue"] > 1,
)
models = {f"{k} classes": LatentClassModel(k, random_state=0) for k in (1, 3, 6)}
models["RBM"] = MixedRBM(8, random_state=0)
print(compare_models(models, frame, cv=3, random_state=0))

drawn = models["RBM"].fit(frame).sample(len(frame), random_state=0)
print(drawn.head())

figure, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(8, 3.5), layout="constrained")
for ax, title, rows in zip(axes, ["Data", "Samples"], [frame, drawn], strict=True):
    for cultivar, group in rows.groupby("cultivar"):
        ax.scatter(group["alcohol"], group["flavanoids"], s=12, label=cultivar)
    ax.set(title=title, xlabel="alcohol", ylabel="flavanoids")
axes[0].legend()
plt.show()
