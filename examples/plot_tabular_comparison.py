"""
Compare models of a table
=========================

`TransformedDensity` scores in the original units, so models with different preprocessing
compare, and so do scikit-learn's own.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import StandardScaler

from skdbn import ICA, GaussianRBM, MoG, TransformedDensity, compare_models

models = {
    "Gaussian": MoG(1),
    "ICA": ICA(random_state=0),
    "GRBM, whitened": TransformedDensity(PCA(whiten=True), GaussianRBM(12, random_state=0)),
    "GaussianMixture(3)": GaussianMixture(3, covariance_type="diag", random_state=0),
    "KernelDensity, scaled": TransformedDensity(StandardScaler(), KernelDensity(bandwidth=0.6)),
}
comparison = compare_models(models, load_wine().data, random_state=0)
print(comparison)
comparison.plot(unit="nats", relative=True)
plt.show()
