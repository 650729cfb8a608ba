"""The mixture of Gaussians."""

import numpy as np

from skdbn._estimator.data import read_only
from skdbn._estimator.parameters import RandomState, check_option
from skdbn._runtime.blocks import dense_blocks
from skdbn._runtime.warn import warn
from skdbn._training.em import Rows, run_em, to_posterior
from skdbn._training.em_gaussian import Gaussians, start_centred, start_from_labels, typical_sizes
from skdbn._training.em_start import cluster, start_size
from skdbn.baselines._base import WhitenedMixture, saved_fields

# The trial of free means is short, and speaks only of a gain that is clear and worth having.
_TRIAL_ROWS = 2000
_TRIAL_ROWS_EACH = 10  # the fewest for each component
_TRIAL_STEPS = 15
_TRIAL_ERRORS = 2
_NOTABLE_GAIN = 0.05  # nats a row


class MoG(WhitenedMixture):
    """Mixture of Gaussians with full covariances.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    means : {"shared", "free"}, default="shared"
        "shared" puts every component at the data mean, as Theis et al. (2011) do for image
        patches. "free" learns the means, which data with clusters need; `fit` warns if so.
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
        Component means, in the units of `X`. Read-only.
    covariances_ : ndarray of shape (n_components, n_features, n_features)
        Component covariances, in the units of `X`, computed on access. Read-only.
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
    >>> from skdbn import MoG
    >>> X = np.random.default_rng(0).normal([[0.0], [10.0]] * 500)
    >>> model = MoG(2, means="free", random_state=0).fit(X)
    >>> sorted(round(mean) for mean in model.means_[:, 0])
    [0, 10]
    >>> round(model.score(X), 1)
    -2.1
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        means: str = "shared",
        max_iter: int = 500,
        tol: float = 1e-5,
        n_init: int = 1,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            n_components,
            max_iter=max_iter,
            tol=tol,
            n_init=n_init,
            verbose=verbose,
            random_state=random_state,
        )
        self.means = means

    @property
    def means_(self) -> np.ndarray:
        return read_only(self._whitening().color(self._mixture().means))

    @property
    def covariances_(self) -> np.ndarray:
        return read_only(self._whitening().color_covariances(self._mixture().covariances()))

    def _migrate(self, version: int) -> None:
        if version < 2:
            del self.__dict__["means_"]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("means", self.means, ("shared", "free"))

    def _start(self, rows: Rows, rng: np.random.Generator) -> Gaussians:
        sample = rows.some(start_size(self.n_components), rng)
        return self._start_at(sample, self.means, rng)

    def _start_at(self, sample: np.ndarray, means: str, rng: np.random.Generator) -> Gaussians:
        if means == "shared":
            return start_centred(sample, typical_sizes(sample, self.n_components), rng)
        # Whitening squeezes clusters together, so look for them among standardised rows.
        labels = cluster(sample @ self._whitening().colorer, self.n_components, rng)
        return start_from_labels(sample, labels, self.n_components)

    def _warn_if_unsuited(self, rows: Rows, rng: np.random.Generator) -> None:
        """Fit both kinds of means briefly to some rows, and compare them on others."""
        if self.means == "free" or not 1 < self.n_components <= len(rows) // _TRIAL_ROWS_EACH:
            return
        train, test = np.array_split(rows.some(_TRIAL_ROWS, rng), 2)
        scores = {}
        for means in ("free", "shared"):
            start = self._start_at(train, means, rng)
            blocks = Rows(train, np.asarray, rows.block_rows)
            mixture = run_em(start, blocks, _TRIAL_STEPS, 0, lambda _: None).model
            parts = map(mixture.log_joint, dense_blocks(test, self._width()))
            scores[means] = np.concatenate([to_posterior(part) for part in parts])
        gains = scores["free"] - scores["shared"]
        if gains.mean() - _TRIAL_ERRORS * gains.std() / np.sqrt(len(gains)) > _NOTABLE_GAIN:
            warn(
                "These rows are clustered or skewed, which MoG cannot follow while its components "
                "share the data mean. Pass means='free': in a short trial that gained "
                f"{gains.mean():.2g} nats a row."
            )

    def _store(self, model: Gaussians) -> None:
        self._gaussian_fields = saved_fields(model)
        self.weights_ = model.weights

    def _mixture(self) -> Gaussians:
        return self._gaussians()
