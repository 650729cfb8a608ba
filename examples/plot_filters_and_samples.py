"""
Look at filters and samples
===========================

The displays undo a pipeline's whitening, so the tiles are in pixels.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_images
from sklearn.pipeline import make_pipeline

from skdbn import GaussianRBM
from skdbn.images import PatchPreprocessor, sample_patches
from skdbn.plotting import FilterDisplay, SampleDisplay

X = sample_patches(load_sample_images().images, 6, 10_000, random_state=0)
model = make_pipeline(PatchPreprocessor(), GaussianRBM(64, n_iter=100, random_state=0)).fit(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
FilterDisplay.from_estimator(model, ax=left)
SampleDisplay.from_estimator(model, 64, random_state=0, ax=right)
left.set_title("Filters")
right.set_title("Samples")
plt.show()
