"""
Model a family of sequences
===========================

Aligned sequences are rows of labels. Here two pairs of sites must carry opposite charges, and a
third of the alignment are near-copies of one sequence. Weights undo that bias, and the RBM finds
the pairs, which independent sites cannot.
"""

import matplotlib.pyplot as plt
import numpy as np

from skdbn import CategoricalRBM, LatentClassModel

rng = np.random.default_rng(0)
alphabet = np.array(list("ACDEFGHIKLMNPQRSTVWY"))
n_sites = 24
profile = rng.dirichlet(np.full(len(alphabet), 0.3), n_sites)
X = np.column_stack([rng.choice(alphabet, 3000, p=shares) for shares in profile])
for left, right in [(3, 20), (8, 15)]:
    is_acid_first = rng.random(len(X)) < 0.5
    acid, base = (rng.choice(list(letters), len(X)) for letters in ("DE", "KR"))
    X[:, left] = np.where(is_acid_first, acid, base)
    X[:, right] = np.where(is_acid_first, base, acid)
train, test = X[:2500], X[2500:]
train[:800, :-2] = train[0, :-2]

# Each sequence counts as one over the number of those at least 80% identical to it.
weight = np.array([1 / np.sum((train == row).mean(axis=1) >= 0.8) for row in train])

rbm = CategoricalRBM(10, categories=alphabet, n_iter=100, random_state=0)
sites = LatentClassModel(1, categories=alphabet)
print(f"RBM without weights {rbm.fit(train).score(test):.2f} nats")
print(f"Independent sites   {sites.fit(train, sample_weight=weight).score(test):.2f} nats")
print(f"RBM                 {rbm.fit(train, sample_weight=weight).score(test):.2f} nats")
print(*map("".join, rbm.sample(3, random_state=0)), sep="\n")

weights = rbm.components_.reshape(-1, n_sites, len(alphabet))
plt.imshow(np.linalg.norm(weights, axis=2), aspect="auto")
plt.colorbar(label="norm of the weights")
plt.xlabel("site")
plt.ylabel("hidden unit")
plt.show()
