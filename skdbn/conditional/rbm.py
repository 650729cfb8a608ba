"""The conditional restricted Boltzmann machine."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length

from skdbn._data.checks import as_table
from skdbn._data.discrete import discrete_values
from skdbn._data.frames import as_columns, take_rows, with_index_of
from skdbn._data.weights import counted_rows
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import SavedEstimator, all_or_nothing, record_of
from skdbn._estimator.parameters import RandomState, make_rng
from skdbn._inference.results import LikelihoodEstimate
from skdbn._kernels.random import new_streams
from skdbn.conditional._fitted import ConditionalRecord, conditional_likelihood
from skdbn.conditional._fitting import fit_conditional
from skdbn.likelihood.estimate import log_likelihood


def _has_chances(model: Any) -> bool:
    if hasattr(model, "record_") and not model.record_.parameters.schema.is_discrete:
        raise AttributeError(
            "predict_proba needs bits or labels in every column of y. Name numbered labels in "
            "categorical_targets, or use sample for the distribution of numbers."
        )
    return True


class ConditionalRBM(SavedEstimator):
    """Restricted Boltzmann machine of `y`, whose biases are linear in the covariates `X`.

    The model of Taylor, Hinton and Roweis (2007): spikes given a stimulus, a frame given its past,
    labels given features. `score` is the normalised log-likelihood of `y` given `X`. `y` holds
    bits, labels or a table, as for `BernoulliRBM` or `MixedRBM`. Both may be frames with gaps.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units.
    hidden_units : {"bernoulli", "gaussian", "relu"}, default="bernoulli"
        Their type, as in `BernoulliRBM`.
    categorical_targets : "from_dtype", array-like or None, default="from_dtype"
        Which columns of `y` hold labels: a mask, their numbers or their names. "from_dtype" takes
        text, booleans and categories. Name those whose labels are numbers.
    n_iter : int or "auto", default="auto"
        Epochs. "auto" chooses up to about 200 by the likelihood of held-out rows.
    learning_rate : float or "auto", default="auto"
        Adam's step size, which falls to zero in the end. "auto" depends on the width of `y`.
    batch_size : int or "auto", default="auto"
        Most rows in one update. "auto" is 100.
    n_gibbs_steps : int or "auto", default="auto"
        Steps that a row's chain takes in each epoch. "auto" is 10.
    weight_decay : float or "auto", default="auto"
        Strength of the L2 penalty on all weights, per row. "auto" is 5 over the rows.
    n_jobs : int or None, default=None
        Threads. None and -1 use every core. Results do not depend on it.
    verbose : int, default=0
        Show a progress bar in `fit`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds training and the estimates.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_states)
        Weights W, laid out as in the RBM of `y`. Read-only.
    visible_shifts_ : ndarray of shape (n_inputs, n_states)
        What each input adds to the visible biases. The inputs are the features that
        `DBNClassifier` makes of `X`, centred, and standardised unless they are flags. Read-only.
    hidden_shifts_ : ndarray of shape (n_inputs, n_components)
        What it adds to the hidden biases.
    n_iter_ : int
        Epochs that led to the model.
    n_features_in_ : int
        Number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    Two bits that agree only if a switch is on. A row costs 0.7 nats at best, and 1.4 by chance:

    >>> from skdbn import ConditionalRBM
    >>> X = [["on"], ["on"], ["off"], ["off"]] * 500
    >>> y = [[0, 0], [1, 1], [0, 1], [1, 0]] * 500
    >>> round(ConditionalRBM(8, random_state=0).fit(X, y).score(X, y), 1)
    -0.8
    """

    record_: ConditionalRecord
    n_jobs: int | None

    components_ = fitted("weights", editable=False)
    visible_shifts_ = fitted("visible_shifts", editable=False)
    hidden_shifts_ = fitted("hidden_shifts")
    n_iter_ = fitted("n_iter", editable=False)

    def __init__(
        self,
        n_components: int = 100,
        *,
        hidden_units: str = "bernoulli",
        categorical_targets: Any = "from_dtype",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_gibbs_steps: int | str = "auto",
        weight_decay: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "ConditionalRBM":
        """Learn the distribution of `y` given `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates: numbers, or a frame as read. A gap takes its training mean, with a flag.
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
            What is modelled. Its gaps are summed out.
        sample_weight : array-like of shape (n_samples,), optional
            How many copies each row counts as.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("ConditionalRBM requires y to be passed, but the target y is None.")
        table = as_table(as_columns(y))
        with counted_rows(X, sample_weight) as (rows, weight, is_counted):
            if is_counted is not None:
                check_consistent_length(is_counted, table)
                table = take_rows(table, np.flatnonzero(is_counted))
            record = fit_conditional(self, rows, table, weight)
        self.record_ = replace(
            record, is_vector=len(getattr(y, "shape", None) or np.shape(np.asarray(y))) == 1
        )
        return self

    def _covariates(self, X: Any) -> np.ndarray:
        covariates = record_of(self).covariates
        return covariates.of(covariates.schema.encode(self, X).values)

    def _estimate_conditional(
        self, X: Any, y: Any, weight: np.ndarray | None
    ) -> LikelihoodEstimate:
        z, record = self._covariates(X), self.record_
        batch = record.parameters.schema.encode(record.reader, as_columns(y), scoring=True)
        check_consistent_length(z, batch.values)
        return conditional_likelihood(record.sums(self.n_jobs), z, replace(batch, weight=weight))

    def score_samples(self, X: Any, y: Any) -> np.ndarray:
        """Return the log-likelihood of each row of `y`, given that of `X`.

        Each distinct row of `X` has a log Z of its own. Over about 13 bits of `y` it is annealed,
        which takes some milliseconds. `log_likelihood` also gives the errors.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates.
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
            Rows to score. Gaps are summed out.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, normalised, in the units of `y`.

        Warns
        -----
        LikelihoodWarning
            If the estimate is not reliable.
        """
        return log_likelihood(self, X, y=y).per_sample

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean of `score_samples`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates.
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
            Rows to score.
        sample_weight : array-like of shape (n_samples,), optional
            How many copies each row counts as.

        Returns
        -------
        float
            Nats per row. Higher is better.
        """
        return log_likelihood(self, X, y=y, sample_weight=sample_weight).mean

    def _means(self, X: Any) -> np.ndarray:
        """Return the mean visible states."""
        z, record = self._covariates(X), self.record_
        return record.sums(self.n_jobs, for_drawing=True).visible_means(z, record.all_gaps(len(z)))

    def _like_y(self, table: Any, X: Any) -> Any:
        return np.asarray(table)[:, 0] if self.record_.is_vector else with_index_of(table, X)

    def predict(self, X: Any) -> Any:
        """Return each column's likeliest bit or label, or its mean if it holds numbers.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_targets) or (n_samples,)
            In the form of `y`, except that bits come as an array.
        """
        means, parameters = self._means(X), self.record_.parameters
        schema = parameters.schema
        rows = np.rint(means) if schema.is_binary else parameters.layer().codec.decode(means)
        return self._like_y(schema.decode_means(rows), X)

    @available_if(_has_chances)
    def predict_proba(self, X: Any) -> Any:
        """Return the chances of the values of each column, if all hold bits or labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates.

        Returns
        -------
        ndarray or list of ndarray
            For bits, the chance of the higher value, in the shape of `y`. For labels, an array of
            shape (n_samples, n_labels) for each column, with the labels sorted; not in a list if
            `y` had one dimension.
        """
        means, record = self._means(X), self.record_
        schema: Any = record.parameters.schema
        if schema.is_binary:
            return means[:, 0] if record.is_vector else means
        tables = record.label_chances(means)
        chances = [tables[k][:, discrete_values(schema, k, k)[1]] for k in range(len(tables))]
        return chances[0] if record.is_vector else chances

    def sample(self, X: Any, random_state: RandomState = None) -> Any:
        """Draw a row of `y` for each row of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Covariates. Repeat a row to draw several times.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws. With None each call gives new ones.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_targets) or (n_samples,)
            In the form of `y`, except that bits come as an array.
        """
        z, record, rng = self._covariates(X), self.record_, make_rng(random_state)
        sums, schema = record.sums(self.n_jobs, for_drawing=True), record.parameters.schema
        states = sums.draws(z, record.all_gaps(len(z)), new_streams(rng, len(z)))
        return self._like_y(
            schema.decode(schema.recorded(sums.layer.wide.codec.decode(states), rng)), X
        )
