"""
Tune an RBM by its likelihood
=============================

`score` is a normalised log-likelihood, so a grid search needs no `scoring` argument.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, KFold

from skdbn import AIS, BernoulliRBM
from skdbn.plotting import LearningCurveDisplay

X = load_digits().data > 7
rbm = BernoulliRBM(partition=AIS(tol=0.05), random_state=0)
grid = {"n_components": [4, 16, 64]}
search = GridSearchCV(rbm, grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=2).fit(X)
print(search.best_params_, f"{search.best_score_:.2f} nats per image")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
results = search.cv_results_
left.errorbar(
    grid["n_components"], results["mean_test_score"], results["std_test_score"], marker="o"
)
left.set(xlabel="Hidden units", ylabel="Test log-likelihood (nats)")
LearningCurveDisplay.from_estimator(search, ax=right)
plt.show()
