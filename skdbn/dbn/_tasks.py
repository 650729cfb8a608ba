"""What a network's outputs stand for: classes, or real values."""

from typing import Protocol

import numpy as np
from scipy.special import log_softmax

_NEGLIGIBLE_LOGIT = -30  # smaller probabilities would lead to slow denormal gradients
_MIN_BRIER_GAIN = 1e-4
_MIN_RELATIVE_GAIN = 1e-3


class Task(Protocol):
    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Return the mean loss, and overwrite `outputs` with the derivative of minus that."""

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """Return a value for each row, for the learning curve. Early stopping lowers the first."""

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        """Tell which rows have any target."""

    def is_better(self, score: float, best: float) -> bool: ...

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's group, of which the held-out rows take equal shares."""

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        """Return the best outputs that ignore the rows."""


class Classes:
    """The outputs are the logits of a softmax, and the targets class numbers, or -1."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        right = (np.arange(len(targets)), targets)
        outputs -= outputs.max(axis=1, keepdims=True)
        logits = outputs[right]
        np.exp(np.maximum(outputs, _NEGLIGIBLE_LOGIT, out=outputs), out=outputs)
        total = outputs.sum(axis=1)
        outputs /= -len(targets) * total[:, None]
        outputs[right] += 1 / len(targets)
        return float((np.log(total) - logits).mean())

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """Cross-entropy would stop too soon: a few confident mistakes raise it as errors fall."""
        residual = np.exp(log_softmax(outputs, axis=1))
        hits = residual.argmax(axis=1) == targets
        residual[np.arange(len(targets)), targets] -= 1
        return {"validation_brier": np.square(residual).sum(axis=1), "validation_accuracy": hits}

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        return targets >= 0

    def is_better(self, score: float, best: float) -> bool:
        return score < best - _MIN_BRIER_GAIN

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(targets[targets >= 0]) / np.sum(targets >= 0))


class Values:
    """The outputs are the means of standardised targets. The loss is half the squared error.

    A target that is NaN has no error.
    """

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        np.subtract(targets, outputs, out=outputs)
        outputs[np.isnan(targets)] = 0
        loss = float(np.square(outputs).mean()) / 2
        outputs /= outputs.size
        return loss

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        errors = np.where(np.isnan(targets), 0, targets - outputs)
        return {"validation_squared_error": np.square(errors).mean(axis=1)}

    def is_labelled(self, targets: np.ndarray) -> np.ndarray:
        return ~np.isnan(targets).all(axis=1)

    def is_better(self, score: float, best: float) -> bool:
        return score < best * (1 - _MIN_RELATIVE_GAIN)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), int)

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(targets.shape[1])
