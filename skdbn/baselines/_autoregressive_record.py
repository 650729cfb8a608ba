"""What an `AutoregressiveNet` has learned, and how it scores, fills and draws rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from skdbn._data.schema import Batch
from skdbn._estimator.base import Model
from skdbn._inference.particles import (
    MOST_LISTED,
    Fills,
    Gaps,
    count_fills,
    estimated,
    filtered,
    listed,
    of_mixture,
    particle_width,
    sample_mixture,
)
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.row_estimates import RowEstimates, content_hashes, summary
from skdbn._inference.scores import joined, shifted, without_sampling
from skdbn._kernels.random import content_seeds, new_streams
from skdbn._nets.heads import real_units
from skdbn._nets.made import Masked, Net, table_rows, unit_values
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.gaps import Answers, gap_counts
from skdbn._runtime.progress import progress
from skdbn._runtime.records import Record
from skdbn._runtime.rows import Rows
from skdbn._runtime.thread_pool import product_threads
from skdbn._training.loop import Tick
from skdbn._training.masked_search import Wishes, usual_settings
from skdbn._training.masked_stream import one_pass

# Of all nets together
_PARTICLES_FOR_A_MEAN = 512
_PARTICLES_FOR_A_DRAW = 128
_ADVICE = (
    "The observed cells of these rows say much more about their gaps than the net's order can use."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoregressiveRecord(Record):
    schema: Any  # a `TableSchema`, or `TiedBits`
    nets: list[Masked]  # of an equal mixture
    l1_penalty: float
    n_rows: float  # read in training
    n_iter: int
    seed: int
    n_updates: int = 0  # of each net
    moments: list[Any] | None = None  # each net's Adam, after `partial_fit`

    @property
    def hidden_layer_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.nets[0].degrees))

    @property
    def orders(self) -> np.ndarray:
        return np.argsort([net.ranks for net in self.nets], axis=1)

    def working_nets(self, dtype: type) -> list[Net]:
        coding = self.schema.coding
        rare_share = coding.rare_share(max(self.n_rows, 1))
        return [Net(coding, net.astype(dtype), rare_share) for net in self.nets]

    def after_chunk(
        self, schema: Any, rows: Rows, wishes: Wishes, tick: Tick
    ) -> "AutoregressiveRecord":
        """Train each net for one pass over these rows, which `schema` has read."""
        n_rows = self.n_rows + len(rows)
        wishes = wishes._replace(hidden_sizes=self.hidden_layer_sizes)
        settings = usual_settings(wishes, schema.coding, n_rows)
        if wishes.l1 is None and self.n_rows:  # a penalty that was chosen fades as the usual one
            settings = settings._replace(l1=self.l1_penalty * (self.n_rows / n_rows) ** 0.5)
        rng = np.random.default_rng([self.seed, self.n_iter])
        nets, moments = [], []
        for k, net in enumerate(self.working_nets(np.float32)):
            own = self.moments and self.moments[k]
            masked, own = one_pass(net, own, self.n_updates, schema.coding, rows, settings, rng)
            nets.append(masked)
            moments.append(own)
            tick(1 / len(self.nets))
        return replace(
            self,
            schema=schema,
            nets=nets,
            moments=moments,
            l1_penalty=float(settings.l1),
            n_rows=n_rows,
            n_iter=self.n_iter + 1,
            n_updates=self.n_updates + rows.n_batches(settings.batch_size),
        )

    def model(self, options: Any) -> "FittedNets":
        return FittedNets(self, options)


class FittedNets(Model):
    record: AutoregressiveRecord

    @cached_property
    def nets(self) -> list[Net]:
        return self.record.working_nets(np.float64)

    def likelihood(self, batch: Batch) -> LikelihoodEstimate:
        """Rows with nothing observed score 0."""
        X, coding = batch.values, self.record.schema.coding
        scores = np.zeros(X.shape[0])
        sampled, estimates = [], []
        with (
            product_threads(self.options.n_jobs),
            progress("Scoring", X.shape[0], self.options.verbose) as tick,
        ):
            for part in row_slices(X.shape[0], particle_width(self.nets[0])):
                rows = dense(X[part])
                values = unit_values(coding, rows)
                n_fills = count_fills(coding, values) * ~np.isnan(rows).all(axis=1)
                if (is_whole := n_fills == 1).any():
                    log_p = [net.log_prob(np.nan_to_num(values[is_whole])) for net in self.nets]
                    scores[part][is_whole] = logsumexp(log_p, axis=0) - np.log(len(log_p))
                for index, fills in self._listed(rows, n_fills * ~is_whole, allows_rare=True):
                    scores[part][index] = fills.log_sums
                if len(index := np.flatnonzero(n_fills > MOST_LISTED)):
                    streams = self._streams(rows[index])
                    hashes = content_hashes(streams)
                    found = estimated(self.nets, rows[index], streams)._replace(content_hash=hashes)
                    sampled.append(part.start + index)
                    estimates.append(np.array(found, float))
                tick(len(rows))

        estimate = without_sampling(scores, X.shape[1], weight=batch.weight)
        if sampled:
            index = np.concatenate(sampled)
            exact = np.setdiff1d(np.arange(len(scores)), index)
            weights = [None if batch.weight is None else batch.weight[k] for k in (index, exact)]
            found = RowEstimates(*np.hstack(estimates))
            parts = [(index, summary(found, X.shape[1], weights[0], _ADVICE))]
            if len(exact):
                parts.append((exact, without_sampling(scores[exact], X.shape[1], (), weights[1])))
            estimate = joined(parts, X.shape, batch.weight)
        return shifted(estimate, batch.log_share)

    def relative_likelihood(self, values: np.ndarray) -> LikelihoodEstimate:
        return self.likelihood(Batch(values))

    def _streams(self, rows: np.ndarray) -> np.ndarray:
        marked = np.where(np.isnan(rows), np.inf, rows)  # NaNs differ in their bits
        return content_seeds(marked, self.record.seed)

    def _listed(
        self, rows: np.ndarray, n_fills: np.ndarray, *, allows_rare: bool
    ) -> Iterator[tuple[np.ndarray, Fills]]:
        """Yield the rows that have some fills but few, in groups of about one size."""
        sizes = np.where(n_fills <= MOST_LISTED, np.frexp(n_fills)[1], 0)
        for size in np.unique(sizes[sizes > 0]).tolist():
            index = np.flatnonzero(sizes == size)
            for part in row_slices(len(index), 2**size * particle_width(self.nets[0])):
                gaps = Gaps.of(self.record.schema.coding, rows[index[part]])
                fills = [listed(net, gaps, allows_rare=allows_rare) for net in self.nets]
                yield index[part], of_mixture(fills)

    def _posteriors(
        self, rows: np.ndarray, n_particles: int, streams: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Fills]]:
        """Yield weighted completions of all these rows, in which no gap has a rare state."""
        coding, nets = self.record.schema.coding, self.nets
        n_fills = count_fills(coding, unit_values(coding, rows))
        yield from self._listed(rows, n_fills, allows_rare=False)
        index = np.flatnonzero(n_fills > MOST_LISTED)
        n_each = -(-n_particles // len(nets))
        for part in row_slices(len(index), n_each * particle_width(nets[0])):
            gaps, own = Gaps.of(coding, rows[index[part]]), streams[index[part]]
            fills = [filtered(net, gaps, n_each, own, allows_rare=False) for net in nets]
            yield index[part], of_mixture(fills)

    def _holed_blocks(self, values: Any, n_copies: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        index = np.flatnonzero(gap_counts(values))
        with progress("Filling gaps", len(index), self.options.verbose) as tick:
            for part in row_slices(len(index), n_copies * particle_width(self.nets[0])):
                with product_threads(self.options.n_jobs):
                    yield index[part], dense(values[index[part]])
                tick(part.stop - part.start)

    def conditional_means(self, values: Any) -> Answers:
        schema = self.record.schema
        coding = schema.coding
        real = real_units(coding)
        for index, rows in self._holed_blocks(values, 1):
            for own, fills in self._posteriors(rows, _PARTICLES_FOR_A_MEAN, self._streams(rows)):
                shares = softmax(fills.log_weights, axis=1)
                means = table_rows(coding, fills.chosen(np.full(len(own), 0.5)))
                means[:, coding.heads[real]] = np.einsum(
                    "rf,rfu->ru", shares, fills.values[..., real]
                )
                is_open = np.isnan(unit_values(coding, rows[own]))
                for unit in np.setdiff1d(np.flatnonzero(is_open.any(axis=0)), real).tolist():
                    which = np.flatnonzero(is_open[:, unit])
                    chances = np.zeros((len(which), coding.n_codes[unit]))
                    codes = fills.values[which, :, unit].astype(np.intp)
                    np.add.at(chances, (np.arange(len(which))[:, None], codes), shares[which])
                    coding.write_expected(unit, chances, means, which)
                    if schema.is_binary:
                        for k, table in coding.column_tables(unit, chances).items():
                            means[which, k] = table[:, 1]
                yield index[own], means

    def conditional_draws(self, values: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        coding = self.record.schema.coding
        for index, rows in self._holed_blocks(values, n_draws):
            copies = np.repeat(rows, n_draws, axis=0)
            streams = new_streams(rng, len(copies))
            for own, fills in self._posteriors(copies, _PARTICLES_FOR_A_DRAW, streams):
                copies[own] = table_rows(coding, fills.chosen(rng.random(len(own))))
            yield index, copies.reshape(len(rows), n_draws, -1)

    def recorded(
        self, values: np.ndarray, rng: np.random.Generator | None, is_filled: Any
    ) -> np.ndarray:
        """The nets have drawn the real units within their cells."""
        coding = self.record.schema.coding
        is_cell = ~np.isin(np.arange(values.shape[1]), coding.heads[real_units(coding)])
        return coding.recorded(values, is_filled & is_cell, rng)

    def draw(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        coding = self.record.schema.coding
        rows = np.empty((n_rows, len(coding.types)))
        with product_threads(self.options.n_jobs):
            for part in row_slices(n_rows, self.nets[0].width // len(self.nets)):
                streams = new_streams(rng, part.stop - part.start)
                rows[part] = table_rows(
                    coding, sample_mixture(self.nets, streams, allows_rare=False)
                )
        return self.recorded(rows, rng, np.True_)
