"""The mixture of Gaussians."""

import numpy as np

from skdbn._estimator.data import read_only
from skdbn._estimator.parameters import RandomState, check_option
from skdbn._mixtures.em import run_em, to_posterior
from skdbn._mixtures.gaussian import Gaussians, start_centred, start_from_labels, typical_sizes
from skdbn._mixtures.starts import kmeans, roughly_filled
from skdbn._runtime.blocks import dense_blocks
from skdbn._runtime.rows import Blocks, Rows
from skdbn._runtime.warn import warn
from skdbn.baselines._base import saved_fields
from skdbn.baselines._docs import with_shared_docs
from skdbn.baselines._mixture import WhitenedMixture

# The trial of free means is short, and speaks only of a gain that is clear and worth having.
_TRIAL_ROWS = 2000
_TRIAL_ROWS_EACH = 10  # the fewest for each component
_TRIAL_STEPS = 15
_TRIAL_ERRORS = 2  # standard errors that are taken off the gain
_NOTABLE_GAIN = 0.05  # nats a row


@with_shared_docs
class MoG(WhitenedMixture):
    """Mixture of Gaussians with full covariances.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    means : {"shared", "free"}, default="shared"
        "shared" puts every component at the data mean, as Theis et al. (2011) do for image
        patches. "free" learns the means, which data with clusters need; `fit` warns if so.
    {em_parameters}
    {start_parameters}

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Mixing proportions.
    means_ : ndarray of shape (n_components, n_features)
        Component means, in the units of `X`. Read-only.
    covariances_ : ndarray of shape (n_components, n_features, n_features)
        Component covariances, in the units of `X`, computed on access. Read-only.
    {em_attributes}
    {input_attributes}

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

    def _start(self, sample: np.ndarray, rng: np.random.Generator) -> Gaussians:
        return self._start_at(sample, self.means, rng)

    def _start_at(self, sample: np.ndarray, means: str, rng: np.random.Generator) -> Gaussians:
        if means == "shared":
            return start_centred(sample, typical_sizes(sample, self.n_components), rng)
        # Whitening squeezes clusters together, so look for them among standardised rows.
        labels = kmeans(sample @ self._whitening().colorer, self.n_components, rng)
        return start_from_labels(sample, labels, self.n_components)

    def _warn_if_unsuited(self, blocks: Blocks, rng: np.random.Generator) -> None:
        """Fit both kinds of means briefly to some rows, and compare them on others."""
        most_components = len(blocks.rows) // _TRIAL_ROWS_EACH
        if self.means == "free" or not 1 < self.n_components <= most_components:
            return
        train, test = np.array_split(roughly_filled(blocks.sample(_TRIAL_ROWS, rng)), 2)
        train_blocks = Rows.of(train).in_blocks(blocks.block_rows)

        def test_scores(start: Gaussians) -> np.ndarray:
            mixture = run_em(start, train_blocks, _TRIAL_STEPS, tol=0).model
            parts = map(mixture.log_joint, dense_blocks(test, self._width()))
            return np.concatenate([to_posterior(part) for part in parts])

        free, shared = (test_scores(self._start_at(train, m, rng)) for m in ("free", "shared"))
        # On few wide rows both overfit, by chance amounts. One Gaussian shares its mean too.
        single = test_scores(start_from_labels(train, np.zeros(len(train), int), 1))
        gains = free - max(shared, single, key=np.mean)
        if gains.mean() - _TRIAL_ERRORS * gains.std() / np.sqrt(len(gains)) > _NOTABLE_GAIN:
            warn(
                "These rows are clustered or skewed, which MoG cannot follow while its components "
                "share the data mean. Pass means='free': in a short trial that gained "
                f"{gains.mean():.2f} nats a row."
            )

    def _store(self, model: Gaussians) -> None:
        self._gaussian_fields = saved_fields(model)
        self.weights_ = model.weights

    def _n_component_parameters(self) -> int:
        mixture = self._mixture()
        n_further_means = mixture.means[1:].size if mixture.free_means else 0
        return super()._n_component_parameters() + n_further_means

    def _mixture(self) -> Gaussians:
        return self._gaussians()
