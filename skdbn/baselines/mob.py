"""The mixture of Bernoullis."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from skdbn._estimator.data import finite_array, warn_if_not_probabilities
from skdbn._runtime.binary import as_bits, as_probabilities
from skdbn._runtime.blocks import dense, row_slices
from skdbn._training.em import Rows
from skdbn._training.em_bernoulli import Bernoullis, start
from skdbn._training.em_start import start_size
from skdbn.baselines._base import Mixture, block_rows


class MoB(Mixture):
    """Mixture of Bernoullis: binary features, independent within each component.

    Values in [0, 1] train as probabilities. Scoring rounds them, and values outside are clipped,
    each with a warning. Sparse input stays sparse.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    max_iter : int, default=500
        Most EM steps from each start.
    tol : float, default=1e-5
        Stop when a step changes the log-likelihood by less than this, in nats per row and
        feature. With 0, exactly `max_iter` steps are taken.
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Mixing proportions.
    means_ : ndarray of shape (n_components, n_features)
        The probability of a 1, for each component and feature.
    n_iter_ : int
        EM steps of the kept run.
    converged_ : bool
        Whether that run met `tol`.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import MoB
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]] * 500
    >>> model = MoB(2, random_state=0).fit(X)
    >>> np.exp(model.score_samples([[1, 1, 0, 0], [1, 0, 1, 0]])).round(2).tolist()
    [0.5, 0.0]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _is_discrete(self) -> bool:
        return True

    def _width(self) -> int:
        return int(self.n_components)

    def _prepare(self, X: Any) -> Rows:
        self._check_size(X.shape[1])
        warn_if_not_probabilities(X, scoring=False)
        size = (
            self._sparse_rows(X) if sparse.issparse(X) else block_rows(self._width() + X.shape[1])
        )
        return Rows(X, lambda block: _convert(block, as_probabilities, np.float32), size)

    def _sparse_rows(self, X: Any) -> int:
        """Return the rows of a sparse block: many, as each block adds up all the parameters."""
        return max(1, 2**22 // (self._width() + X.nnz // X.shape[0]))

    def _start(self, rows: Rows, rng: np.random.Generator) -> Bernoullis:
        return start(rows.some(start_size(self.n_components), rng), self.n_components, rng)

    def _store(self, model: Bernoullis) -> None:
        self.weights_, self.means_ = model.weights, model.means

    def _mixture(self) -> Bernoullis:
        means = finite_array("means_", self.means_, (len(self.means_), self.n_features_in_))
        if means.min() <= 0 or means.max() >= 1:
            raise ValueError("means_ must lie strictly between 0 and 1.")
        return Bernoullis(self._checked_weights(len(means)), means)

    def _gather(self, function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        warn_if_not_probabilities(X, scoring=True)
        if not sparse.issparse(X):
            return super()._gather(function, X)
        slices = row_slices(X.shape[0], 1, self._sparse_rows(X))
        return np.concatenate([function(X[rows]) for rows in slices])

    def _log_joint(self) -> Callable[[Any], np.ndarray]:
        mixture = self._mixture()
        return lambda block: mixture.log_joint(_convert(block, as_bits, np.float64))

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return self._mixture().draw(self._draw_labels(n_samples, rng), rng)


def _convert(block: Any, rule: Callable[[np.ndarray], np.ndarray], dtype: type) -> Any:
    """Apply a rule that maps 0 to 0, keeping a sparse block sparse."""
    if not sparse.issparse(block):
        return rule(dense(block)).astype(dtype, copy=False)
    block = block.astype(np.float64)
    block.sum_duplicates()
    block.data = rule(block.data).astype(dtype, copy=False)
    return block
