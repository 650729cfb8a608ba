"""What single layers and stacks of them have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.base import DensityModel
from skdbn.likelihood._estimates import warn_if_unreliable
from skdbn.likelihood.results import LikelihoodEstimate, PartitionEstimate


class BoltzmannModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityModel):
    """A density model with hidden units, whose score may be an estimate."""

    @abstractmethod
    def _estimate_likelihood(self, X: Any, sample_weight: Any = None) -> LikelihoodEstimate: ...

    @abstractmethod
    def _log_partition(self) -> PartitionEstimate: ...

    def _mean_score(self, X: Any, sample_weight: Any) -> float:
        estimate = self._estimate_likelihood(X, sample_weight)
        warn_if_unreliable(estimate)
        return estimate.mean

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row.

        The first call computes log Z, which is then kept. A row's score depends on that row and
        the fitted model alone. `log_likelihood` also gives the errors.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. A binary model rounds other values to 0 and 1, and warns.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, normalised, in the units of `X`.

        Warns
        -----
        LikelihoodWarning
            If the estimate is not reliable.
        """
        estimate = self._estimate_likelihood(X)
        warn_if_unreliable(estimate)
        return estimate.per_sample

    def log_partition(self) -> PartitionEstimate:
        """Return log Z, of the top layer if there are several. It is computed once and kept.

        Returns
        -------
        PartitionEstimate
            `value` and `std_error` in nats, `method`, `reliable` and the diagnostics.

        Warns
        -----
        LikelihoodWarning
            If the estimate is not reliable.
        """
        check_is_fitted(self)
        estimate = self._log_partition()
        warn_if_unreliable(estimate)
        return estimate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def feature_type(X: Any) -> type:
    """Return the type that `transform` gives for this input."""
    return np.float32 if X.dtype == np.float32 else np.float64
