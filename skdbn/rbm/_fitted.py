"""A fitted Boltzmann machine: its record, and how that is scored, transformed and sampled."""

import zlib
from abc import abstractmethod
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from skdbn._data.schema import Batch, Schema
from skdbn._estimator.base import Model
from skdbn._estimator.parameters import check_run_options
from skdbn._inference.couplings import Moves
from skdbn._inference.draw import Sampler
from skdbn._inference.gaps.answers import GapSolver, Scorer
from skdbn._inference.gaps.target import Target
from skdbn._inference.modes.references import References, learned_clusters
from skdbn._inference.reconstruction import mean_rows
from skdbn._inference.results import LikelihoodEstimate, PartitionEstimate
from skdbn._inference.scores import normalised, shifted, unnormalised_scores, without_sampling
from skdbn._kernels.random import new_streams
from skdbn._machines.layer import Layer
from skdbn._machines.machine import Machine
from skdbn._mixtures.of_units import Clusters
from skdbn._runtime.blocks import map_rows, stacked
from skdbn._runtime.gaps import Answers, gap_counts, has_gaps
from skdbn._runtime.records import Record
from skdbn._training.online import History, without_small_batches
from skdbn._training.trainer import Trainer
from skdbn.likelihood._method import partition_method
from skdbn.likelihood.partition import AIS

LARGEST_STATE = 1e30  # within float32

Self = TypeVar("Self", bound="MachineRecord")


@dataclass(frozen=True, eq=False, kw_only=True)
class MachineRecord(Record):
    """What an RBM or a deep Boltzmann machine has learned. Nothing in it is a training row."""

    parameters: Any  # an RBM's `Parameters`, or `DeepMachineParameters`

    # For annealing and sampling
    reference_states: np.ndarray | None = None  # (states, visible): its own, in the data's modes
    clusters: tuple[np.ndarray, np.ndarray] | None = None  # their means and their numbers of rows
    seed: int = 0

    # Of training
    n_iter: int = 0
    n_rows_seen: int = 0
    curve: dict[str, np.ndarray] | None = None
    trainer_state: dict[str, Any] | None = None  # what `partial_fit` goes on from

    # These two alone change in place, on use.
    log_partitions: dict[str, dict[str, Any]] = field(default_factory=dict)
    n_gibbs_calls: list[int] = field(default_factory=lambda: [0])

    @property
    def schema(self) -> Schema:
        return self.parameters.schema

    @property
    def references(self) -> References:
        return References(self.reference_states, self.clusters and Clusters(*self.clusters))

    def layer(self) -> Any:
        return self.parameters.layer()

    def log_partition(self, partition: Any, n_jobs: Any, verbose: int) -> PartitionEstimate:
        """Return the machine's log Z. It is kept under the parameters and the method it is for."""
        check_run_options(n_jobs, verbose)
        machine = self.layer().machine
        method = partition_method(partition, machine)
        checksum = 0
        for values in self.parameters.arrays():
            checksum = zlib.crc32(np.ascontiguousarray(values, "<f8").tobytes(), checksum)
        key = f"{checksum} {type(method).__name__} {sorted(method.get_params().items())}"
        if key not in self.log_partitions:  # threads that race here store equal values
            estimate = method._estimate(machine, self.references, self.seed, n_jobs, verbose)
            self.log_partitions[key] = asdict(estimate)
        return PartitionEstimate(**self.log_partitions[key])

    def with_states(self: Self, states: np.ndarray | None, rng: np.random.Generator) -> Self:
        """Return the record with these reference states and a new seed, and without log Z."""
        return replace(
            self,
            reference_states=None if states is None else states.astype(np.float32),
            clusters=None,
            seed=int(rng.integers(2**63)),
            log_partitions={},
            n_gibbs_calls=[0],
        )

    def trained(self: Self, layer: Layer, states: np.ndarray, rng: np.random.Generator) -> Self:
        """Return the record of a trained layer, with its own `states` that are like the data."""
        parameters = self.parameters.trained(layer, states)
        return replace(self, parameters=parameters, trainer_state=None).with_states(states, rng)

    def with_clusters(self: Self, trainer: Trainer, rng: np.random.Generator) -> Self:
        """Return the record with the clusters between which the training chains jumped."""
        if not trainer.jumping or self.reference_states is None:
            return self
        found = trainer.jumping.visible_clusters(trainer.layer)
        clusters = learned_clusters(trainer.layer.machine, found, self.reference_states, rng)
        return replace(self, clusters=clusters)

    def history(self, layer: Layer) -> History:
        """Return what one more pass of training goes on from."""
        states = self.reference_states
        earlier = None if states is None else layer.scales.decode(states)
        return History(self.trainer_state, earlier, self.n_iter, self.n_rows_seen)

    def after_pass(self: Self, trainer: Trainer, n_rows: int) -> Self:
        n_iter, n_rows_seen = self.n_iter + 1, self.n_rows_seen + n_rows
        return replace(self, trainer_state=trainer.state(), n_iter=n_iter, n_rows_seen=n_rows_seen)

    def to_plain(self) -> dict[str, Any]:
        state = self.trainer_state and without_small_batches(self.trainer_state)
        return Record.to_plain(replace(self, trainer_state=state))


@dataclass(frozen=True, eq=False, kw_only=True)
class RBMRecord(MachineRecord):
    hidden_samples: np.ndarray | None = None  # (chains, hidden); booleans for bits

    @property
    def h_samples(self) -> np.ndarray:
        if self.hidden_samples is None:
            return np.zeros((0, len(self.parameters.weights)))
        return self.hidden_samples.astype(np.float64)

    def model(self, options: Any) -> "FittedRBM":
        return FittedRBM(self, options)


class FittedBoltzmann(Model):
    """An RBM, a deep belief net or a deep Boltzmann machine, at work.

    "Unnormalised" scores lack only the machine's log Z; in a net that is the top layer's. With
    `for_drawing`, the rare states that no row could be written for are left out.
    """

    max_listed_rows: ClassVar[int] = 0  # for an exact entropy, if a row costs less than a sample

    def likelihood(self, batch: Batch) -> LikelihoodEstimate:
        """Return the normalised log-likelihood of each row, with its errors."""
        values = batch.values
        log_z = self.log_partition()
        is_observed = gap_counts(values) < values.shape[1] if has_gaps(values) else True
        estimate = normalised(self.unnormalised(values, batch.weight), log_z, is_observed)
        return shifted(estimate, batch.log_share)

    def unnormalised(self, values: Any, weight: np.ndarray | None = None) -> LikelihoodEstimate:
        """Score rows. Those with nothing observed get 0."""
        if not has_gaps(values):
            return self.complete_scorer()(values, weight)
        solver = self.solver(replace(self.target(), is_scoring=True))
        return solver.likelihood(values, weight, self.complete_scorer())

    def relative_likelihood(self, values: np.ndarray) -> LikelihoodEstimate:
        return self.unnormalised(values)

    def conditional_means(self, values: Any) -> Answers:
        return self.solver(self.target(for_drawing=True)).row_means(values)

    def conditional_draws(self, values: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        return self.solver(self.target(for_drawing=True)).draws(values, n_draws, rng)

    def solver(self, target: Target) -> GapSolver:
        check_run_options(self.options.n_jobs, self.options.verbose)
        return GapSolver(target, self.options.n_jobs, self.options.verbose)

    def log_partition(self) -> PartitionEstimate:
        """Return the machine's log Z."""
        return self.record.log_partition(self.partition, self.options.n_jobs, self.options.verbose)

    @property
    def partition(self) -> Any:
        """The argument that says how the machine's log Z is found."""
        return self.options.partition

    def sampler(
        self, machine: Machine, references: References, rng: np.random.Generator
    ) -> Sampler:
        method = partition_method(self.partition, machine)
        budget = method.budget if isinstance(method, AIS) else "auto"
        return Sampler(machine, references, budget, rng, self.options.n_jobs, self.options.verbose)

    def log_z_offset(self) -> float:
        """Return what turns the machine's log Z into that of the documented energy."""
        return self.record.parameters.log_z_offset()

    def coupled(self) -> tuple[Target, np.ndarray | float]:
        """Return the model as a first layer under listed tilts, and any couplings beside those."""
        return self.target(), 0.0

    @abstractmethod
    def moves(self) -> Moves | None:
        """Return the changes of single discrete columns, if there are any."""

    @abstractmethod
    def complete_scorer(self) -> Scorer:
        """Return what gives unnormalised scores to rows without gaps."""

    @abstractmethod
    def target(self, *, for_drawing: bool = False) -> Target:
        """Return the model for summing over gaps."""

    @abstractmethod
    def features(self, values: Any) -> np.ndarray:
        """Return the top hidden units' means, of shape (rows, units)."""

    @abstractmethod
    def mean_rows(self, hidden: np.ndarray) -> np.ndarray:
        """Return the mean row under each state of the top hidden units."""

    @abstractmethod
    def draw(self, n_rows: int, rng: np.random.Generator, *, for_drawing: bool) -> np.ndarray:
        """Return rows from the model."""


class FittedRBM(FittedBoltzmann):
    max_listed_rows = 2**20

    def layer(self, for_drawing: bool = False) -> Layer:
        parameters = self.record.parameters
        return parameters.drawing_layer() if for_drawing else parameters.layer()

    def moves(self) -> Moves | None:
        return self.record.parameters.moves()

    def complete_scorer(self) -> Scorer:
        n_jobs, verbose = self.options.n_jobs, self.options.verbose
        check_run_options(n_jobs, verbose)

        def score(values: Any, weight: np.ndarray | None) -> LikelihoodEstimate:
            scores = unnormalised_scores(self.layer(), values, n_jobs, verbose)
            return without_sampling(scores, values.shape[1], weight=weight)

        return score

    def target(self, *, for_drawing: bool = False) -> Target:
        record = self.record
        return Target(self.layer(for_drawing), record.references, record.seed)

    def features(self, values: Any) -> np.ndarray:
        layer = self.layer()
        dtype = feature_type(values)

        def hidden_means(rows: np.ndarray) -> np.ndarray:
            return layer.machine.hidden_mean(layer.codec.encode(rows)).astype(dtype)

        result = map_rows(hidden_means, values, max(layer.machine.weights.shape))
        if has_gaps(values):
            for index, means in self.solver(self.target()).hidden_means(values):
                result[index] = means
        return result

    def mean_rows(self, hidden: np.ndarray) -> np.ndarray:
        layer = self.layer(for_drawing=True)
        return mean_rows([layer.machine], layer.codec, hidden, self.record.seed)

    def draw(self, n_rows: int, rng: np.random.Generator, *, for_drawing: bool) -> np.ndarray:
        layer = self.layer(for_drawing)
        blocks = self.sampler(layer.machine, self.record.references, rng).blocks(n_rows)
        return stacked(map(layer.codec.decode, blocks), n_rows)

    def gibbs(self, values: Any, n_steps: int, rng: np.random.Generator) -> np.ndarray:
        layer = self.layer(for_drawing=True)
        machine = layer.machine.working_copy()

        def move(rows: np.ndarray) -> np.ndarray:
            states = np.clip(layer.codec.encode(rows), -LARGEST_STATE, LARGEST_STATE)
            chains = machine.chains(states, new_streams(rng, len(rows)))
            chains.run(n_steps)
            return layer.codec.decode(chains.visible)

        return map_rows(move, values, max(machine.weights.shape))


def feature_type(X: Any) -> type:
    """Return the type that `transform` gives for this input."""
    return np.float32 if X.dtype == np.float32 else np.float64
