"""What the layers with binary visible units share. Only they can stand on another layer."""

from typing import Any

from skdbn._estimator.data import warn_if_not_probabilities
from skdbn.rbm._base import BaseRBM


class BinaryRBM(BaseRBM):
    def _is_discrete(self) -> bool:
        return True

    def _check_values(self, X: Any, *, scoring: bool) -> None:
        warn_if_not_probabilities(X, scoring=scoring)
