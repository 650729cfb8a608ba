"""Models whose scores, errors and failures the tests choose."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, DensityMixin

from skdbn.likelihood._estimates import without_sampling


class Estimated(DensityMixin, BaseEstimator):
    """A unit Gaussian at `centre` whose score is `bias` too high."""

    def __init__(self, centre=0.0, bias=0.0, mc_error=0.0, problem=None, warning=None):
        self.centre = centre
        self.bias = bias
        self.mc_error = mc_error
        self.problem = problem
        self.warning = warning

    def fit(self, X, y=None):
        if self.warning:
            warnings.warn(self.warning, stacklevel=1)
        self.n_features_in_ = X.shape[1]
        return self

    def score_samples(self, X):
        return stats.norm(self.centre).logpdf(X).sum(axis=1) + self.bias

    def _estimate_likelihood(self, X, sample_weight=None):
        problems = (self.problem,) if self.problem else ()
        estimate = without_sampling(self.score_samples(X), X.shape[1], problems)
        return replace(estimate, mc_error=self.mc_error)


class Coins(DensityMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.heads_ = np.clip(np.asarray(X.mean(axis=0)).ravel(), 0.01, 0.99)
        return self

    def score_samples(self, X):
        return X @ np.log(self.heads_ / (1 - self.heads_)) + np.log(1 - self.heads_).sum()

    def score(self, X, y=None):
        return self.score_samples(X).mean()

    def _is_discrete(self):
        return True
