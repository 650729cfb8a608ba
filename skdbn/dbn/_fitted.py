"""A fitted deep belief net: its record, and how that is scored, transformed and sampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._data.schema import Schema
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_integer, check_option, check_run_options, unless_auto
from skdbn._inference.couplings import Moves
from skdbn._inference.gaps.target import Target
from skdbn._inference.nets.scoring import MAX_SAMPLES, METHODS, NetScorer, check_method
from skdbn._inference.reconstruction import mean_rows
from skdbn._inference.results import PartitionEstimate
from skdbn._kernels.random import new_streams
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.stack import Stack
from skdbn._runtime.blocks import map_rows, stacked
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.records import Record
from skdbn.likelihood._method import partition_method
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._fitted import FittedBoltzmann, FittedRBM, RBMRecord, feature_type

_DOWNWARD_SWEEPS = 100  # of a semi-restricted layer below the top, for one sample


@dataclass(frozen=True, eq=False)
class NetRecord(Record):
    """What a deep belief net has learned."""

    layers: list[BaseRBM]  # fitted, bottom first
    # After wake-sleep, the upward weights and hidden biases of each layer below the top
    recognition: list[tuple[np.ndarray, np.ndarray]] | None
    seed: int
    n_iter: int

    @property
    def first(self) -> RBMRecord:
        return self.layers[0].record_

    @property
    def top(self) -> RBMRecord:
        return self.layers[-1].record_

    @property
    def schema(self) -> Schema:
        return self.first.schema

    def stack(self) -> Stack:
        *directed, top = (rbm.record_.layer().machine for rbm in self.layers)
        pairs = self.recognition or [(m.weights, m.hidden_bias) for m in directed]
        recognition = (
            Bipartite.of(
                m.visible,
                finite_array("recognition_", weights, m.weights.shape),
                np.zeros(m.n_visible),
                finite_array("recognition_", bias, m.hidden_bias.shape),
            )
            for m, (weights, bias) in zip(directed, pairs, strict=True)
        )
        return Stack(tuple(directed), tuple(recognition), top)

    def model(self, options: Any) -> "FittedNet":
        return FittedNet(self, options)


def check_arguments(options: Any) -> None:
    check_integer("n_iter", options.n_iter, 0, also=["auto"])
    check_integer("fine_tune_iter", options.fine_tune_iter, 0)
    check_integer(
        "n_importance_samples", options.n_importance_samples, 1, MAX_SAMPLES, also=["auto"]
    )
    check_option("likelihood", options.likelihood, METHODS)
    check_run_options(options.n_jobs, options.verbose)


def top_partition(options: Any, top: BaseRBM, stack: Stack) -> Any:
    """Return the `partition` that holds for the `top` layer. Refuse a net that cannot be scored."""
    check_method(stack, options.likelihood)
    partition = unless_auto(options.partition, top.partition)
    partition_method(partition, stack.top)
    return partition


class FittedNet(FittedBoltzmann):
    record: NetRecord

    def complete_scorer(self) -> NetScorer:
        record, options = self.record, self.options
        stack = record.stack()
        check_arguments(options)
        check_method(stack, options.likelihood)
        return NetScorer(
            stack,
            record.first.layer().codec,
            record.top.reference_states,
            options.likelihood,
            unless_auto(options.n_importance_samples, None),
            record.seed,
            options.n_jobs,
            options.verbose,
        )

    def log_partition(self) -> PartitionEstimate:
        options = self.options
        check_arguments(options)
        check_method(self.record.stack(), options.likelihood)
        return self.record.top.log_partition(self.partition, options.n_jobs, options.verbose)

    @property
    def partition(self) -> Any:
        return unless_auto(self.options.partition, self.record.layers[-1].partition)

    def log_z_offset(self) -> float:
        return self.record.top.parameters.log_z_offset()

    def target(self, *, for_drawing: bool = False) -> Target:
        return self.complete_scorer().tilted(self._first_layer().target(for_drawing=for_drawing))

    def _first_layer(self) -> FittedRBM:
        return self.record.first.model(self.options)

    def moves(self) -> Moves | None:
        return self._first_layer().moves()

    def coupled(self) -> tuple[Target, np.ndarray | float]:
        target = self.target()
        if target.tilt and target.log_tilts is None:
            raise ValueError(
                "couplings needs an exact free energy, and this net's is estimated. Use "
                "layers_[0].couplings, or likelihood='exact' if the net is small enough."
            )
        return target, 0.0

    def features(self, values: Any) -> np.ndarray:
        stack = self.record.stack()
        codec = self.record.first.layer().codec
        dtype = feature_type(values)
        lowest, *upper = *stack.recognition, stack.top

        def from_hidden(states: np.ndarray) -> np.ndarray:
            for machine in upper:
                states = machine.hidden_mean(states)
            return states.astype(dtype)

        def from_rows(rows: np.ndarray) -> np.ndarray:
            return from_hidden(lowest.hidden_mean(codec.encode(rows)))

        result = map_rows(from_rows, values, max(max(m.weights.shape) for m in stack.layers))
        if has_gaps(values):
            # The recognition network stands for the first layer's posterior, or for the net's.
            target = (self if self.record.recognition else self._first_layer()).target()
            for index, means in self.solver(target).hidden_means(values):
                result[index] = from_hidden(means)
        return result

    def mean_rows(self, hidden: np.ndarray) -> np.ndarray:
        layers = [rbm.record_.parameters.drawing_layer() for rbm in self.record.layers]
        machines = [layer.machine for layer in layers]
        return mean_rows(machines, layers[0].codec, hidden, self.record.seed)

    def draw(self, n_rows: int, rng: np.random.Generator, *, for_drawing: bool) -> np.ndarray:
        """Draw from the top RBM, and then down through the directed layers."""
        record = self.record
        stack = record.stack()
        working = stack.working_copy()
        codec = record.first.layer().codec
        width = max(machine.n_visible for machine in stack.layers)
        tops = self.sampler(stack.top, record.top.references, rng)

        def descend(states: np.ndarray) -> np.ndarray:
            streams = new_streams(rng, len(states))
            visible = working.draw_down(states.astype(np.float32), streams, _DOWNWARD_SWEEPS)[0]
            return codec.decode(visible)

        def any_rows(count: int) -> np.ndarray:
            return stacked((map_rows(descend, top, width) for top in tops.blocks(count)), count)

        if for_drawing:
            return record.first.parameters.writable_rows(any_rows, n_rows)
        return any_rows(n_rows)
