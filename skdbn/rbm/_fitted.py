"""What a layer can do once it has parameters: transform, sample and score."""

import zlib
from abc import abstractmethod
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.base import DensityModel
from skdbn._estimator.data import check_rows, finite_array, read_only, warn_if_not_probabilities
from skdbn._estimator.parameters import RandomState, check_integer, check_run_options, make_rng
from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import Chains
from skdbn._runtime.blocks import map_rows, stacked
from skdbn.likelihood._estimates import normalised, warn_if_unreliable
from skdbn.likelihood.partition import partition_method
from skdbn.likelihood.results import LikelihoodEstimate, PartitionEstimate
from skdbn.likelihood.sampling import sample_visible
from skdbn.likelihood.scoring import input_states, layer_likelihood


class BoltzmannModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityModel):
    """A density model with hidden units, whose score may be an estimate."""

    @abstractmethod
    def _estimate_likelihood(self, X: Any, sample_weight: Any = None) -> LikelihoodEstimate: ...

    @abstractmethod
    def _log_partition(self) -> PartitionEstimate: ...

    def _read(self, X: Any, *, reset: bool = False, scoring: bool = False) -> Any:
        X = check_rows(self, X, reset=reset)
        if self._is_discrete():
            warn_if_not_probabilities(X, scoring=scoring)
        return X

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


class FittedLayer(BoltzmannModel):
    """The fitted side of an RBM. The public attributes are the only copy of the parameters."""

    _binary: ClassVar[bool] = True
    components_: np.ndarray
    intercept_visible_: np.ndarray
    intercept_hidden_: np.ndarray
    _hidden_samples: np.ndarray
    partition: Any
    n_jobs: int | None
    verbose: int

    @abstractmethod
    def _machine(self) -> Machine:
        """Return the float64 machine that the attributes describe."""

    def _checked_arrays(self) -> list[np.ndarray]:
        """Return the weights and the two biases, which the user may have edited."""
        shape = len(self.components_), self.n_features_in_
        return [
            finite_array("components_", self.components_, shape),
            finite_array("intercept_visible_", self.intercept_visible_, shape[1:]),
            finite_array("intercept_hidden_", self.intercept_hidden_, shape[:1]),
        ]

    @property
    def h_samples_(self) -> np.ndarray:
        """The hidden states at which training left its chains."""
        return read_only(self._hidden_samples.astype(np.float64))

    def _migrate(self, version: int) -> None:
        if version < 2:  # which did not keep them
            self._hidden_samples = np.zeros((0, len(self.components_)), bool)

    def _adopt(self, machine: Machine) -> None:
        """Set the attributes from a float64 machine."""
        self.components_ = machine.weights
        self.intercept_visible_ = machine.visible_bias
        self.intercept_hidden_ = machine.hidden_bias

    def _store(self, machine: Machine, typical: np.ndarray, rng: np.random.Generator) -> None:
        """Become the fitted model of `machine`. `typical` are visible states like the data."""
        self._adopt(machine.astype(np.float64))
        self._keep_typical(typical, rng)
        self._training: dict[str, Any] | None = None

    def _keep_typical(self, states: np.ndarray | None, rng: np.random.Generator) -> None:
        """Keep the visible states that place the annealing, and forget log Z."""
        self._typical = None if states is None else states.astype(np.float32)
        self._seed = int(rng.integers(2**63))
        self._partitions: dict[str, dict[str, Any]] = {}
        self._n_gibbs_calls = [0]

    def _is_discrete(self) -> bool:
        return self._binary

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the probability that each hidden unit is on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows. A binary model reads values in [0, 1] as probabilities.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            float32 for float32 input, and otherwise float64.
        """
        X = self._read(X)
        machine, dtype = self._machine(), feature_type(X)
        return map_rows(
            lambda rows: machine.hidden_mean(input_states(machine, rows)).astype(dtype),
            X,
            machine.n_hidden,
        )

    def gibbs(self, v: Any, n_steps: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Take Gibbs steps from each row: draw the hidden units, and then the visible ones.

        Parameters
        ----------
        v : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to start from, or one row of shape (n_features,).
        n_steps : int, default=1
            Steps to take.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the steps. None goes on with the model's own sequence.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The new rows, or the new row.
        """
        if not sparse.issparse(v) and np.ndim(v) == 1:
            return self.gibbs([v], n_steps, random_state)[0]
        X = self._read(v)
        check_integer("n_steps", n_steps, 1)
        if random_state is None:
            self._n_gibbs_calls[0] += 1
            random_state = self._seed + self._n_gibbs_calls[0]
        machine, rng = self._machine(), make_rng(random_state)
        frozen = machine.frozen()

        def move(rows: np.ndarray) -> np.ndarray:
            states = np.clip(input_states(machine, rows), -1e30, 1e30)  # within float32
            chains = Chains(frozen, states, new_streams(rng, len(rows)))
            chains.run(n_steps)
            return machine.decode(chains.visible)

        return map_rows(move, X, machine.n_hidden)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        machine = self._machine()
        blocks = sample_visible(machine, self._typical, n_samples, rng, self.n_jobs, self.verbose)
        return stacked(map(machine.decode, blocks), n_samples)

    def _estimate_likelihood(self, X: Any, sample_weight: Any = None) -> LikelihoodEstimate:
        X = self._read(X, scoring=True)
        log_z = self._machine_partition(self.partition, self.n_jobs, self.verbose)
        return normalised(layer_likelihood(self._machine(), X, self.n_jobs, self.verbose), log_z)

    def _log_partition(self) -> PartitionEstimate:
        return self._published(self._machine_partition(self.partition, self.n_jobs, self.verbose))

    def _machine_partition(self, partition: Any, n_jobs: Any, verbose: int) -> PartitionEstimate:
        """Return the machine's log Z. It is kept under the parameters and the method it is for."""
        check_run_options(n_jobs, verbose)
        machine = self._machine()
        method = partition_method(partition, machine)
        checksum = 0
        for values in self._parameter_arrays():
            checksum = zlib.crc32(np.ascontiguousarray(values, "<f8").tobytes(), checksum)
        key = f"{checksum} {type(method).__name__} {sorted(method.get_params().items())}"
        if key not in self._partitions:  # threads that race here store equal values
            estimate = method._estimate(machine, self._typical, self._seed, n_jobs, verbose)
            self._partitions[key] = asdict(estimate)
        return PartitionEstimate(**self._partitions[key])

    def _parameter_arrays(self) -> list[np.ndarray]:
        return [self.components_, self.intercept_visible_, self.intercept_hidden_]

    def _energy_offset(self) -> float:
        """Return log Z under the documented energy, less the machine's log Z."""
        return 0.0

    def _published(self, estimate: PartitionEstimate) -> PartitionEstimate:
        offset = self._energy_offset()
        names = [
            "value",
            "forward",
            "reverse",
            "bennett",
            "forward_log_weights",
            "reverse_log_weights",
        ]
        values = {name: getattr(estimate, name) for name in names}
        return replace(estimate, **{k: v + offset for k, v in values.items() if v is not None})
