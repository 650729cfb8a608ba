"""A type of unit that the package does not know. The manual shows this file."""

import numpy as np
from scipy.special import comb, expit

from skdbn import UnitType


class Binomial(UnitType):
    """The number of successes in `n_trials`, each with the log odds `field`."""

    def __init__(self, n_trials):
        self.n_trials = n_trials

    def log_measure(self, x):
        is_count = np.isin(x, np.arange(self.n_trials + 1))
        return np.where(is_count, np.log(comb(self.n_trials, x * is_count)), -np.inf)

    def log_partition(self, field):
        return self.n_trials * np.logaddexp(0, field)

    def mean(self, field):
        return self.n_trials * expit(field)

    def quantile(self, field, level):
        counts = np.arange(self.n_trials, dtype=float)
        field = field[..., None]
        log_p = field * counts + self.log_measure(counts) - self.log_partition(field)
        return (np.exp(log_p).cumsum(axis=-1) < level[..., None]).sum(axis=-1)
