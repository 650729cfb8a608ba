"""
Score a model trained elsewhere
===============================

scikit-learn's RBM reports a pseudo-likelihood. Convert it for a real one, and look at the
annealing behind the number. `from_parameters` does the same for weights from any package.
"""

import matplotlib.pyplot as plt
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdbn import BernoulliRBM, log_likelihood
from skdbn.plotting import AnnealingDisplay

train, test = train_test_split((load_digits().data > 7).astype(float), random_state=0)
theirs = neural_network.BernoulliRBM(40, learning_rate=0.05, n_iter=20, random_state=0).fit(train)
print(f"Pseudo-likelihood: {theirs.score_samples(test).mean():.2f}")

rbm = BernoulliRBM.from_sklearn(theirs, train)
print(log_likelihood(rbm, test))
AnnealingDisplay.from_estimator(rbm)
plt.show()
