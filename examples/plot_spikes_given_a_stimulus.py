"""
Spikes given a stimulus
=======================

Twelve simulated cells follow a stimulus, and also fire in bursts that it does not explain. Logistic
regressions predict each cell's rate. A conditional RBM predicts how many fire together too.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skdbn import ConditionalRBM

rng = np.random.default_rng(0)
stimulus = rng.normal(size=(6000, 3))
is_burst = rng.random((6000, 1)) < 0.15
rates = expit(stimulus @ rng.normal(0, 0.6, (3, 12)) - 3 + 4 * is_burst)
spikes = rng.random(rates.shape) < rates
train, test = slice(4000), slice(4000, None)

model = ConditionalRBM(8, n_iter=30, random_state=0).fit(stimulus[train], spikes[train])
regressions = [LogisticRegression().fit(stimulus[train], cell) for cell in spikes[train].T]
alone = np.column_stack([own.predict_proba(stimulus[test])[:, 1] for own in regressions])
print(f"Conditional RBM: {model.score(stimulus[test], spikes[test]):.2f} nats")
print(f"Regressions: {np.log(np.where(spikes[test], alone, 1 - alone)).sum(axis=1).mean():.2f}")

drawn = {
    "Held-out rows": spikes[test],
    "Conditional RBM": model.sample(stimulus[test], random_state=0),
    "Regressions": rng.random(alone.shape) < alone,
}
for label, rows in drawn.items():
    plt.semilogy(np.bincount(rows.sum(axis=1).astype(int)) / len(rows), "o-", label=label)
plt.xlabel("Cells that fire together")
plt.ylabel("Share of the time")
plt.legend()
plt.show()
