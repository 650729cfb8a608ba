"""The regressor that starts from a deep belief net."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from skdbn._data.frames import with_nan_for_na
from skdbn._estimator.attributes import finite_array, fitted
from skdbn._estimator.base import all_or_nothing
from skdbn._estimator.parameters import RandomState
from skdbn.dbn._docs import fill_docstring
from skdbn.dbn._inputs import Scaling, training_limits
from skdbn.dbn._predictor import FineTunedNet
from skdbn.dbn._targets import counted_targets
from skdbn.dbn._tasks import Values


@fill_docstring
class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTunedNet):
    """Sigmoid network for one or several real targets, which starts from a deep belief net.

    It is fine-tuned as `DBNClassifier` is, on the squared error of the standardised targets. So
    their units do not matter, and each counts the same. `score` is the mean R^2.

    Parameters
    ----------
    {pretraining}
    max_iter : int or "auto", default="auto"
        Most epochs of fine-tuning. "auto" is 400, falling to 60 between 3,000 and 20,000 rows.
    learning_rate : float or "auto", default="auto"
        Step size of fine-tuning. "auto" depends on the widest layer.
    batch_size : int, default=100
        Most rows in one update of fine-tuning.
    dropout : float, default=0.0
        Share of the hidden units left out of each update.
    input_dropout : float, default=0.0
        Share of the features left out.
    weight_decay : float, default=0.0
        Strength of the L2 penalty on the weights in fine-tuning, per row.
    validation_fraction : float, default=0.1
        Share of the rows held out for early stopping. If that is under 100 rows, several folds
        take turns. If it is under one row, as with 0, all `max_iter` epochs are run.
    n_iter_no_change : int, default=10
        Checks without a lower held-out error that end the search. A check follows each epoch,
        but no sooner than 20 updates after the last.
    {running}

    Attributes
    ----------
    target_offset_, target_scale_ : ndarray of shape () or (n_targets,)
        The targets' means and standard deviations. A prediction is
        ``target_offset_ + target_scale_ * output``.
    {network}
    learning_curve_ : dict of ndarray
        "epoch" and "loss", half the training rows' mean squared error in standard deviations.
        With early stopping also "validation_epoch" and "validation_squared_error".
    {counts}

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import DBNRegressor
    >>> X = np.linspace(-2, 2, 500)[:, None]
    >>> model = DBNRegressor(random_state=0).fit(X, 1000 * X[:, 0] ** 2)
    >>> model.predict([[-1], [1.5]]).round(-3).tolist()
    [1000.0, 2000.0]
    """

    target_offset_ = fitted("target_offset")
    target_scale_ = fitted("target_scale")

    def __init__(
        self,
        layers: Any = (100, 100),
        *,
        pretrain: bool = True,
        pretrain_iter: int | str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int = 100,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        weight_decay: float = 0.0,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        layer_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "DBNRegressor":
        """Pretrain the layers, unless they are a fitted net, and fine-tune them on the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows: numbers, or a frame as read, with text, dates and gaps. Identifiers and
            free text are skipped. Sparse and memory-mapped numbers without gaps are read a chunk
            at a time.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Numbers, in any units. A gap (NaN or None) is left out of the error, and a row with
            nothing but gaps serves pretraining only.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts beside the others. A row of weight 0 is not read.

        Returns
        -------
        self
        """
        with counted_targets(self, X, y, sample_weight) as (rows, y, weight):
            targets, offset, scale = _standardised(_checked_targets(y))
            record = self._fit(rows, targets.reshape(len(y), -1), weight, Values())
        self.record_ = replace(record, target_offset=offset, target_scale=scale)
        return self

    def _input_limits(self, scaling: Scaling, X: Any) -> Any:
        """A target often follows a skewed feature far into its tail, so that is kept."""
        return training_limits(scaling, X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            In the shape and the units of `y`.
        """
        outputs = self._outputs(X).reshape(-1, *np.shape(self.target_scale_))
        offset = finite_array("target_offset_", self.target_offset_)
        return offset + finite_array("target_scale_", self.target_scale_) * outputs


def _standardised(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return z-scores, means and deviations. A constant target has 0, and so is exact."""
    unit = np.maximum(
        np.nanmax(np.abs(y), axis=0), np.finfo(float).tiny
    )  # keeps the squares finite
    shrunk = y / unit
    mean = np.nanmean(shrunk, axis=0)
    deviation = np.nanstd(shrunk, axis=0)
    scores = ((shrunk - mean) / np.where(deviation, deviation, 1)).astype(np.float32)
    return scores, np.asarray(unit * mean), np.asarray(unit * deviation)


def _checked_targets(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "mM":
        raise ValueError(f"y must hold numbers, not {y.dtype}. Convert it to a unit, such as days.")
    try:
        numbers = with_nan_for_na(y).astype(np.float64)
    except ValueError as error:
        raise ValueError(
            f"y must hold numbers, but {error}. For labels use DBNClassifier."
        ) from error
    if np.isinf(numbers).any():
        raise ValueError("y contains infinity. Drop those rows or, if it marks a gap, make it NaN.")
    if (is_empty := np.isnan(numbers).all(axis=0)).any():
        raise ValueError(f"y holds nothing but gaps (NaN) in target {np.argmax(is_empty)}.")
    return numbers
