"""
Complete digits
===============

An RBM is trained on digits that each lack a third of their pixels. It then fills in the lower half
of new ones: `impute` gives each pixel's probability, and `sample_missing` whole completions.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skdbn import BernoulliRBM

digits = 1.0 * (load_digits().data > 7)
train, test = digits[:1700], digits[1700:1712]
holed = np.where(np.random.default_rng(0).random(train.shape) < 1 / 3, np.nan, train)
rbm = BernoulliRBM(40, n_iter=100, random_state=0).fit(holed)

tops = test.copy()
tops[:, 32:] = np.nan
print(f"The lower half, given the upper: {rbm.score(test) - rbm.score(tops):.1f} nats")

first, second = rbm.sample_missing(tops, 2, random_state=0)
panels = {"Given": tops, "Mean": rbm.impute(tops), "Draw 1": first, "Draw 2": second, "True": test}
colours = plt.get_cmap("gray_r").with_extremes(bad="lightblue")
figure, axes = plt.subplots(len(panels), figsize=(8, 4), layout="constrained")
for ax, (title, rows) in zip(axes, panels.items(), strict=True):
    images = np.pad(rows.reshape(-1, 8, 8), ((0, 0), (0, 0), (1, 1)))
    ax.imshow(np.hstack(images), cmap=colours, vmin=0, vmax=1)
    ax.set(ylabel=title, xticks=[], yticks=[])
plt.show()
