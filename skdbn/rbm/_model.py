"""The public methods that RBMs, deep belief nets and deep Boltzmann machines share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from skdbn._data.checks import check_complete, check_equal_rows, check_not_masked
from skdbn._data.frames import as_one_row, take_rows
from skdbn._data.schema import Batch
from skdbn._estimator import imputing
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import DensityModel, model_of
from skdbn._estimator.parameters import RandomState, check_integer, check_option, make_rng
from skdbn._inference.couplings import summed_couplings
from skdbn._inference.results import EntropyEstimate, LikelihoodEstimate, PartitionEstimate
from skdbn._inference.scores import shifted, warn_if_unreliable
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.gaps import gap_counts, has_gaps
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.parallel import LazyTasks, run_tasks
from skdbn._runtime.progress import progress
from skdbn.rbm._fitted import feature_type

_COUPLING_WORK_PER_TASK = 2**29  # terms, which take a fraction of a second
_MOST_ROWS_PER_TASK = 1024
_COUPLING_COPIES = 8


class BoltzmannModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityModel):
    """A density model with hidden units. Its record's `model` is a `FittedBoltzmann`."""

    n_jobs: int | None
    verbose: int

    n_iter_ = fitted("n_iter")

    impute = imputing.impute
    sample_missing = imputing.sample_missing
    column_proba = imputing.column_proba

    @property
    @abstractmethod
    def _n_features_out(self) -> int:
        """The number of top hidden units."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _estimate_likelihood(self, X: Any, weight: np.ndarray | None = None) -> LikelihoodEstimate:
        model = model_of(self)
        return model.likelihood(replace(model.read(X, scoring=True), weight=weight))

    def _mean_score(self, X: Any, weight: np.ndarray | None) -> float:
        estimate = self._estimate_likelihood(X, weight)
        warn_if_unreliable(estimate)
        return estimate.mean

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row.

        The first call computes log Z, which is then kept. A row's score depends on that row and
        the fitted model alone. `log_likelihood` also gives the errors.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. Gaps are summed out. A binary model rounds values to 0 and 1, and warns.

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
        model = model_of(self)
        estimate = model.log_partition()
        warn_if_unreliable(estimate)
        offset = model.log_z_offset()
        names = (
            "value",
            "forward",
            "reverse",
            "bennett",
            "forward_log_weights",
            "reverse_log_weights",
        )
        values = {name: getattr(estimate, name) for name in names}
        return replace(estimate, **{k: v + offset for k, v in values.items() if v is not None})

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Any:
        rows = model_of(self).draw(n_samples, rng, for_drawing=True)
        return self.record_.schema.decode(self.record_.schema.recorded(rows, rng))

    def free_energy(self, X: Any) -> np.ndarray:
        """Return minus the log of each row's unnormalised probability. That needs no log Z.

        ``score_samples(X)`` is ``-free_energy(X) - log_partition().value``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows. Their gaps are summed out, as the hidden units are.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats.

        Warns
        -----
        LikelihoodWarning
            If a sum is estimated, and the estimate is not reliable.

        Examples
        --------
        >>> from skdbn import BernoulliRBM
        >>> rbm = BernoulliRBM.from_parameters([[0.0, 0.0]], [1.0, 2.0], [-50.0])
        >>> rbm.free_energy([[1, 0], [1, 1]]).round(6).tolist()
        [-1.0, -3.0]
        """
        model = model_of(self)
        batch = model.read(X, scoring=True)
        values = batch.values
        estimate = model.unnormalised(values)
        warn_if_unreliable(estimate)
        energies = -estimate.per_sample - batch.log_share - model.log_z_offset()
        if has_gaps(values) and (is_empty := gap_counts(values) == values.shape[1]).any():
            energies[is_empty] = -self.log_partition().value
        return energies

    def entropy(self, n_samples: int = 4000, random_state: RandomState = None) -> EntropyEstimate:
        """Return the entropy of a row under the model; the differential one for real columns.

        It is summed over all rows if they are few, and is otherwise minus the samples' mean score.
        A column's rare state counts as one label.

        Parameters
        ----------
        n_samples : int, default=4000
            Rows to draw, if the entropy is not summed.
        random_state : int, RandomState, Generator or None, default=None
            Seeds those rows. None uses the model's own seed.

        Returns
        -------
        EntropyEstimate
            `value` and `std_error` in nats, `method` and `reliable`.

        Warns
        -----
        LikelihoodWarning
            If the estimate is not reliable.
        """
        model = model_of(self)
        check_integer("n_samples", n_samples, 2)
        what = f"{n_samples:,} samples"
        check_fits_in_memory(int(n_samples) * self.n_features_in_, what, "Use fewer.")
        rng = make_rng(model.record.seed if random_state is None else random_state)
        schema = model.record.schema
        n_values = schema.n_values
        if np.log(n_values).sum() <= np.log(max(model.max_listed_rows, n_samples) + 1):
            rows = _all_rows(n_values)
            estimate = shifted(model.unnormalised(rows), schema.log_shares(rows))
            log_p = log_softmax(estimate.per_sample)
            value, error = -np.exp(log_p) @ log_p, estimate.mc_error
        else:
            rows = schema.recorded(model.draw(int(n_samples), rng, for_drawing=False), rng)
            estimate = model.likelihood(Batch(rows, None, schema.log_shares(rows)))
            value, error = -estimate.mean, np.hypot(estimate.mc_error, estimate.sampling_error)
        warn_if_unreliable(estimate)
        method = "sampled" if error else "exact"
        return EntropyEstimate(float(value), float(error), method, estimate.problems)

    def inverse_transform(self, X: Any) -> Any:
        """Return the mean row given the hidden units. A net passes means down layer by layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Hidden states, or their probabilities as `transform` gives them.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            In the units of the training data, with the likeliest label in a categorical column.
            Under gamma gates, or lateral weights among over 16 units, the mean of 256 draws.
        """
        model = model_of(self)
        check_equal_rows(X)
        check_not_masked(X, "X")
        n_hidden = self._n_features_out
        hidden = check_array(X, dtype=[np.float64, np.float32], ensure_min_features=0)
        if hidden.shape[1] != n_hidden:
            raise ValueError(
                f"X must have a column for each of the {n_hidden} hidden units, as "
                f"transform gives; got {hidden.shape[1]}."
            )
        are_bits = getattr(self, "hidden_units", "bernoulli") == "bernoulli"
        if are_bits and (hidden.min(initial=0) < 0 or hidden.max(initial=0) > 1):
            raise ValueError("X must hold hidden states or their probabilities, from 0 to 1.")
        means = model.mean_rows(hidden).astype(feature_type(hidden), copy=False)
        return model.record.schema.decode_means(means)

    def couplings(self, X: Any, *, norm: bool = False) -> np.ndarray:
        """Return the effective interaction of each pair of discrete columns.

        It is the second difference of ``-free_energy`` in the two, averaged over the rows. For an
        Ising or Potts model that is its coupling. Time grows with the rows, the hidden units and
        the square of the labels, and a few hundred rows are usually enough.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows at which the other columns are held. Gaps are drawn from the model.
        norm : bool, default=False
            Return one strength for each pair of columns: the Frobenius norm of their block.

        Returns
        -------
        ndarray of shape (n_labels, n_labels)
            Nats, symmetric, and 0 within a column. A binary model has one entry for each column.
            Otherwise they follow `categories_`, column by column, in the zero-sum gauge. With
            `norm` the shape is (n_discrete_features, n_discrete_features).

        Examples
        --------
        >>> from skdbn import BernoulliRBM
        >>> rbm = BernoulliRBM.from_parameters([[2.0, 2.0, 0.0]], [0.0] * 3, [-2.0])
        >>> rbm.couplings([[0, 1, 0]]).round(2)[0].tolist()
        [0.0, 0.87, 0.0]
        """
        model = model_of(self)
        rows = model.read(X, scoring=True).values
        check_option("norm", norm, [True, False])
        if (moves := model.moves()) is None:
            raise ValueError("couplings needs a model of binary or categorical columns.")
        target, direct = model.coupled()
        n_moves = int(moves.sizes.sum())
        what = f"The couplings of {n_moves:,} labels"
        check_fits_in_memory(n_moves**2, what, "Use fewer columns.", copies=_COUPLING_COPIES)
        machine = target.layer.machine
        if has_gaps(rows):
            rows = imputing.with_draws(model, rows, 1, make_rng(model.record.seed))[0]
        n_terms = machine.n_hidden if target.log_tilts is None else len(target.log_tilts)
        work = max(n_moves**2 * n_terms, _COUPLING_WORK_PER_TASK // _MOST_ROWS_PER_TASK)
        blocks = row_slices(rows.shape[0], work, _COUPLING_WORK_PER_TASK)

        def task(k: int) -> tuple[Any, ...]:
            states = target.layer.codec.encode_for_scoring(dense(rows[blocks[k]]))
            return machine, target.log_tilts, moves, states

        total = np.zeros((n_moves, n_moves))
        with progress("Couplings", len(blocks), self.verbose) as tick:
            for part in run_tasks(summed_couplings, LazyTasks(task, len(blocks)), self.n_jobs):
                total += part
                tick(1)
        couplings = moves.finish(machine, (total + total.T) / rows.shape[0]) + direct
        return moves.reported(couplings, norm=norm)


def gibbs(self: Any, v: Any, n_steps: int = 1, random_state: RandomState = None) -> Any:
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
        The new rows, or the new row. A frame where `sample` gives one.
    """
    check_equal_rows(v, "v")
    if not sparse.issparse(v) and np.ndim(v) == 1:
        table = as_one_row(v, keep_names=hasattr(self, "feature_names_in_"))
        return take_rows(self.gibbs(table, n_steps, random_state), 0)
    model = model_of(self)
    record = model.record
    values = model.read(v).values
    check_complete(values, "gibbs", "Draw them first, with sample_missing(v)[0].")
    check_integer("n_steps", n_steps, 1)
    if random_state is None:
        record.n_gibbs_calls[0] += 1
        random_state = record.seed + record.n_gibbs_calls[0]
    rng = make_rng(random_state)
    return record.schema.decode(record.schema.recorded(model.gibbs(values, n_steps, rng), rng))


def _all_rows(n_values: np.ndarray) -> np.ndarray:
    rows = np.zeros((int(n_values.prod()), len(n_values)), np.min_scalar_type(int(n_values.max())))
    numbers = np.arange(len(rows))
    for column, size in zip(rows.T, n_values.astype(int), strict=True):
        numbers, column[:] = np.divmod(numbers, size)
    return rows
