"""
Find anomalies by their likelihood
==================================

A net that has seen the digits 0 to 8 gives a low likelihood to a 9.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skdbn import AIS, DeepBeliefNet

X, y = load_digits(return_X_y=True)
train, test, y_train, y_test = train_test_split(X > 7, y, random_state=0)
net = DeepBeliefNet((40, 64), partition=AIS(tol=0.05), random_state=0).fit(train[y_train != 9])
scores, is_new = net.score_samples(test), y_test == 9
print(f"Area under the ROC curve: {roc_auc_score(is_new, -scores):.2f}")

bins = np.linspace(scores.min(), scores.max(), 30)
plt.hist(scores[~is_new], bins, density=True, alpha=0.6, label="Digits 0 to 8")
plt.hist(scores[is_new], bins, density=True, alpha=0.6, label="The unseen 9")
plt.xlabel("Log-likelihood (nats)")
plt.legend()
plt.show()
