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

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Return sums over the rows, for the learning curve. Early stopping lowers the first."""

    def is_better(self, score: float, best: float) -> bool: ...

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's group, of which the held-out rows take equal shares."""

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        """Return the best outputs that ignore the rows."""


class Classes:
    """The outputs are the logits of a softmax, and the targets class numbers."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        right = (np.arange(len(targets)), targets)
        outputs -= outputs.max(axis=1, keepdims=True)
        logits = outputs[right]
        np.exp(np.maximum(outputs, _NEGLIGIBLE_LOGIT, out=outputs), out=outputs)
        total = outputs.sum(axis=1)
        outputs /= -len(targets) * total[:, None]
        outputs[right] += 1 / len(targets)
        return float((np.log(total) - logits).mean())

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Cross-entropy would stop too soon: a few confident mistakes raise it as errors fall."""
        residual = np.exp(log_softmax(outputs, axis=1))
        hits = float((residual.argmax(axis=1) == targets).sum())
        residual[np.arange(len(targets)), targets] -= 1
        return {"validation_brier": float(np.square(residual).sum()), "validation_accuracy": hits}

    def is_better(self, score: float, best: float) -> bool:
        return score < best - _MIN_BRIER_GAIN

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(targets) / len(targets))


class Values:
    """The outputs are the means of standardised targets. The loss is half the squared error."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        np.subtract(targets, outputs, out=outputs)
        loss = float(np.square(outputs).mean()) / 2
        outputs /= outputs.size
        return loss

    def measures(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        return {"validation_squared_error": float(np.square(targets - outputs).mean(axis=1).sum())}

    def is_better(self, score: float, best: float) -> bool:
        return score < best * (1 - _MIN_RELATIVE_GAIN)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), int)

    def first_biases(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(targets.shape[1])
