"""A fitted deep Boltzmann machine: its record, and how that is scored, transformed and sampled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._estimator.parameters import (
    check_integer,
    check_option,
    check_run_options,
    make_rng,
    unless_auto,
)
from skdbn._inference.couplings import Moves
from skdbn._inference.deep import MAX_CHAINS, METHODS, DeepScorer
from skdbn._inference.enumeration import row_log_sums, row_terms
from skdbn._inference.gaps.target import Target
from skdbn._inference.results import LikelihoodEstimate
from skdbn._kernels.random import new_streams
from skdbn._machines.clamping import above, given_first
from skdbn._machines.deep import Architecture, DeepLayer, DeepParameters
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import map_rows, stacked
from skdbn._runtime.gaps import Answers, Padded, SomeRows, gap_counts, has_gaps
from skdbn._training.latents import draw_latents
from skdbn._units.base import list_states
from skdbn.dbm._parameters import DeepMachineParameters, in_public_gauge, public_states
from skdbn.rbm._fitted import LARGEST_STATE, FittedBoltzmann, MachineRecord, feature_type

SETTLING_STEPS = 30  # of the latents, given a row
_DOWNWARD_UPDATES = 60  # of the mean field, each halfway
_MOST_COUPLING_TERMS = 2**26  # in the sums over all layers above each state of the first
_MOST_COUPLING_UNITS = 16  # in the first layer


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepMachineRecord(MachineRecord):
    """Its states are those of the machine's visible side: a row's, and then the latents."""

    parameters: DeepMachineParameters

    def mean_state(self, layer: DeepLayer) -> np.ndarray:
        states = self.references.reference_states(layer.machine.working_copy(), make_rng(self.seed))
        return states.mean(axis=0)

    def latent_centre(self, layer: DeepLayer) -> np.ndarray:
        return self.mean_state(layer)[layer.architecture.units.width :]

    def model(self, options: Any) -> "FittedDeepMachine":
        return FittedDeepMachine(self, options)


def check_scoring(options: Any) -> None:
    check_option("likelihood", options.likelihood, METHODS)
    check_integer(
        "n_importance_samples", options.n_importance_samples, 2, MAX_CHAINS, also=["auto"]
    )
    check_run_options(options.n_jobs, options.verbose)


class FittedDeepMachine(FittedBoltzmann):
    record: DeepMachineRecord

    def layer(self, for_drawing: bool = False) -> DeepLayer:
        parameters = self.record.parameters
        return parameters.drawing_layer() if for_drawing else parameters.layer()

    def complete_scorer(self) -> DeepScorer:
        record, options = self.record, self.options
        check_scoring(options)
        layer = self.layer()
        with single_threaded_blas():
            _, clusters = record.references.both(
                layer.machine.working_copy(), make_rng(record.seed)
            )
        n_chains = unless_auto(options.n_importance_samples, None)
        how = options.likelihood, n_chains and int(n_chains), record.seed
        return DeepScorer(layer, clusters, *how, options.n_jobs, options.verbose)

    # Gaps. A row that has any lacks its latents too.

    def _padded(self, values: Any) -> Padded:
        return Padded(values, self.record.parameters.n_latents, keeps_complete_rows=True)

    def target(self, *, for_drawing: bool = False) -> Target:
        record = self.record
        return Target(self.layer(for_drawing), record.references, record.seed)

    def unnormalised(self, values: Any, weight: np.ndarray | None = None) -> LikelihoodEstimate:
        scorer = self.complete_scorer()
        if not has_gaps(values):
            return scorer(values, weight)

        def complete(padded: SomeRows, weight: np.ndarray | None) -> LikelihoodEstimate:
            return scorer(SomeRows(values, padded.index), weight)

        solver = self.solver(replace(self.target(), is_scoring=True))
        estimate = solver.likelihood(self._padded(values), weight, complete)
        return replace(estimate, n_features=values.shape[1])

    def _without_latents(self, answers: Answers) -> Answers:
        return ((index, rows[..., : self.record.schema.n_features]) for index, rows in answers)

    def conditional_means(self, values: Any) -> Answers:
        return self._without_latents(super().conditional_means(self._padded(values)))

    def conditional_draws(self, values: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        return self._without_latents(super().conditional_draws(self._padded(values), n_draws, rng))

    # Features and samples

    def features(self, values: Any) -> np.ndarray:
        dtype = feature_type(values)
        if not has_gaps(values):
            return self.complete_scorer().top_means(values).astype(dtype, copy=False)
        architecture = self.layer().architecture
        n_top = architecture.sizes[-1]
        result = np.empty((values.shape[0], n_top), dtype)
        if len(whole := np.flatnonzero(gap_counts(values) == 0)):
            result[whole] = self.complete_scorer().top_means(SomeRows(values, whole))
        solver = self.solver(self.target())
        is_summed = architecture.is_summed(len(architecture.sizes))
        means_of = solver.hidden_means if is_summed else solver.row_means
        for index, means in means_of(self._padded(values)):
            result[index] = means[:, -n_top:]
        return result

    def mean_rows(self, hidden: np.ndarray) -> np.ndarray:
        """Solve the mean field of the other layers, with the top one held."""
        layer = self.layer(for_drawing=True)
        machine = layer.machine
        architecture = layer.architecture
        start = self.record.mean_state(layer)
        top = len(architecture.sizes)

        def means(held: np.ndarray) -> np.ndarray:
            visible = np.tile(start.astype(float), (len(held), 1))
            for _ in range(_DOWNWARD_UPDATES):
                summed = machine.hidden_mean(visible)
                architecture.layer_states(top, visible, summed)[:] = held
                target = machine.visible.mean(machine.slope_field(visible, summed))
                visible = (visible + target) / 2
                architecture.layer_states(top, visible, summed)[:] = held
            return layer.codec.decode(visible)[:, : self.record.schema.n_features]

        return map_rows(means, hidden, sum(machine.weights.shape))

    def gibbs(self, values: Any, n_steps: int, rng: np.random.Generator) -> np.ndarray:
        layer = self.layer(for_drawing=True)
        working = layer.working_copy()
        centre = self.record.latent_centre(layer)

        def move(rows: np.ndarray) -> np.ndarray:
            x = np.clip(layer.bottom.codec.encode(rows), -LARGEST_STATE, LARGEST_STATE).astype("f4")
            states = np.hstack([x, draw_latents(working, x, centre, SETTLING_STEPS, rng)])
            chains = working.machine.chains(states, new_streams(rng, len(rows)))
            chains.run(n_steps)
            return layer.bottom.codec.decode(chains.visible[:, : x.shape[1]])

        return map_rows(move, values, sum(working.machine.weights.shape))

    def draw(self, n_rows: int, rng: np.random.Generator, *, for_drawing: bool) -> np.ndarray:
        layer = self.layer(for_drawing)
        blocks = self.sampler(layer.machine, self.record.references, rng).blocks(n_rows)
        width = layer.architecture.units.width
        return stacked((layer.bottom.codec.decode(block[:, :width]) for block in blocks), n_rows)

    # Couplings

    def moves(self) -> Moves | None:
        return self.record.parameters.bottom.moves()

    def coupled(self) -> tuple[Target, np.ndarray | float]:
        """The layers above the first tilt its hidden states."""
        layer = self.layer()
        target = replace(self.target(), layer=layer.bottom)
        weights, biases, laterals = layer.architecture.parameters(layer.machine)
        if len(weights) == 1 and not laterals:
            return target, 0.0
        units = layer.bottom.machine.hidden
        parameters = DeepParameters(
            weights[1:], [0 * biases[1], *biases[2:]], laterals and laterals[1:]
        )
        machine = Architecture(units, layer.architecture.sizes[1:], bool(laterals)).machine(
            parameters
        )
        upper = above(machine, units.width)
        n_terms = 2**units.width * row_terms(upper)
        if units.width > _MOST_COUPLING_UNITS or n_terms > _MOST_COUPLING_TERMS:
            raise ValueError(
                "couplings needs an exact free energy, which takes a first layer of at most "
                f"{_MOST_COUPLING_UNITS} units and few above it. Use an RBM for more."
            )
        given = given_first(machine, list_states(units))
        target = replace(target, log_tilts=row_log_sums(upper, given) + given.constant)
        public = self.record.parameters
        if not public.laterals:
            return target, 0.0
        _, links = in_public_gauge(public.first, public.laterals[0])
        moved = np.isin(
            public_states(public.first), getattr(self.moves(), "states", range(len(links)))
        )
        return target, links[np.ix_(moved, moved)]
