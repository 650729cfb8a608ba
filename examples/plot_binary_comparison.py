"""
Compare models of binary data
=============================

Do pairwise couplings explain the data, or are hidden units needed?
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skdbn import AIS, BernoulliRBM, MoB, SemiRestrictedRBM, compare_models

settings = {"partition": AIS(tol=0.05), "random_state": 0}
models = {
    "Independent": MoB(1),
    "MoB-10": MoB(10, random_state=0),
    "Ising": SemiRestrictedRBM(0, **settings),
    "RBM-50": BernoulliRBM(50, **settings),
}
comparison = compare_models(models, load_digits().data > 7, cv=3, n_jobs=2, random_state=0)
print(comparison)
comparison.plot(unit="nats")
plt.show()
