"""The autoregressive net."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from skdbn._data.bit_table import TiedBits
from skdbn._data.schema import Batch, BitSchema
from skdbn._data.table_schema import ColumnArguments, TableSchema, schema_type
from skdbn._data.weights import drops_weightless_rows
from skdbn._estimator import imputing
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import DensityModel, all_or_nothing, model_of
from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_number,
    check_run_options,
    make_rng,
    unless_auto,
)
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import warn_if_unreliable
from skdbn._runtime.rows import Rows
from skdbn._training.loop import training
from skdbn._training.masked_search import Search, Wishes
from skdbn.baselines._autoregressive_record import AutoregressiveRecord
from skdbn.baselines._docs import with_shared_docs

_STREAMED_ORDERS = 2
_FITTING = "Fitting AutoregressiveNet"


@with_shared_docs
class AutoregressiveNet(DensityModel):
    """Mixture of masked autoregressive nets (MADE), for bits, labels, numbers and tables.

    Each net predicts one column after another, in an order of its own. So the scores of complete
    rows, and all samples, are exact. It reads the same tables as `MixedRBM`.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        Rectified linear units in each hidden layer. Earlier columns also reach the outputs
        directly, so ``()`` is the fully visible sigmoid belief net. "auto" asks held-out rows.
    n_orders : "auto" or int, default="auto"
        Nets in the mixture. The first takes the columns as they come, the second in reverse, and
        the others at random. "auto" trains up to six, and fewer if each takes long.
    l1_penalty : "auto" or float, default="auto"
        Nats per row for each unit of absolute weight. "auto" asks held-out rows.
    n_iter : "auto" or int, default="auto"
        Epochs for each net. "auto" stops once held-out rows gain no more, and on large data after
        40 epochs or about a minute. The search and the orders take up to a dozen such runs. With a
        number no rows are held out, and the other arguments take their usual values.
    learning_rate : "auto" or float, default="auto"
        Of Adam.
    batch_size : "auto" or int, default="auto"
        Rows in each update.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        As in `MixedRBM`. If all values are 0 or 1, "from_dtype" makes this a model of bits.
    categories : "auto", "shared", list or dict, default="auto"
        As in `MixedRBM`.
    {numeric}
    n_jobs : int, optional
        Threads for large products. None uses all cores, or what `joblib.parallel_config` says.
    verbose : int, default=0
        Above 0, show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the training, and the sums over gaps.

    Attributes
    ----------
    hidden_layer_sizes_ : tuple of int
        The sizes that were used. Read-only, as all these are.
    l1_penalty_ : float
        The penalty that was used.
    n_iter_ : int
        Epochs that each net ran, or calls of `partial_fit`.
    orders_ : ndarray of shape (n_orders, n_features)
        Each net's columns, first to last.
    {columns_}
    categories_ : list of ndarray of shape (n_labels,)
        The labels of each categorical column. A model of bits has none.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are categorical. A model of bits has none.
    {input_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import AutoregressiveNet
    >>> bits = np.random.default_rng(0).integers(2, size=(1000, 2))
    >>> X = np.column_stack([bits, bits[:, 0] ^ bits[:, 1]])
    >>> net = AutoregressiveNet(n_orders=1, n_iter=40, random_state=0).fit(X)
    >>> (4 * np.exp(net.score_samples([[1, 1, 0], [1, 1, 1]]))).round().tolist()
    [1.0, 0.0]
    >>> net.impute([[np.nan, 1, 1]]).round().tolist()
    [[0.0, 1.0, 1.0]]
    """

    record_: AutoregressiveRecord

    hidden_layer_sizes: Any
    n_orders: int | str
    l1_penalty: float | str
    n_iter: int | str
    learning_rate: float | str
    batch_size: int | str
    n_jobs: int | None
    verbose: int
    random_state: RandomState

    hidden_layer_sizes_ = fitted("hidden_layer_sizes", editable=False)
    l1_penalty_ = fitted("l1_penalty", editable=False)
    n_iter_ = fitted("n_iter", editable=False)
    orders_ = fitted("orders", editable=False)
    columns_ = fitted("schema.description", editable=False)
    categories_ = fitted("schema.categories", editable=False)
    is_categorical_ = fitted("schema.is_categorical", editable=False)

    impute = imputing.impute
    sample_missing = imputing.sample_missing
    column_proba = imputing.column_proba

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        n_orders: int | str = "auto",
        l1_penalty: float | str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        categorical_features: Any = "from_dtype",
        categories: Any = "auto",
        numeric: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _wishes(self) -> Wishes:
        """Check the arguments."""
        auto = ["auto"]
        sizes = unless_auto(self.hidden_layer_sizes, None)
        if not isinstance(self.hidden_layer_sizes, str) or sizes is not None:
            sizes = tuple(sizes) if isinstance(sizes, list | tuple | np.ndarray) else (sizes,)
            for size in sizes:
                check_integer("Each of hidden_layer_sizes", size, 1)
        check_integer("n_orders", self.n_orders, 1, also=auto)
        check_number("l1_penalty", self.l1_penalty, also=auto)
        check_integer("n_iter", self.n_iter, 0, also=auto)
        check_number("learning_rate", self.learning_rate, above=True, also=auto)
        check_integer("batch_size", self.batch_size, 1, also=auto)
        check_run_options(self.n_jobs, self.verbose)
        given = self.n_orders, self.l1_penalty, self.n_iter, self.learning_rate, self.batch_size
        return Wishes(sizes and tuple(map(int, sizes)), *(unless_auto(own, None) for own in given))

    def _read_training(self, X: Any, sample_weight: Any) -> tuple[Any, Batch]:
        arguments = ColumnArguments.of(self)
        usual = zip(arguments, ("auto", "from_dtype", "auto"), strict=True)
        is_usual = all(isinstance(given, str) and given == default for given, default in usual)
        kind = TiedBits if is_usual and schema_type(self, X) is BitSchema else TableSchema
        return kind.learn(self, X, sample_weight, arguments)

    @all_or_nothing
    @drops_weightless_rows
    @with_shared_docs
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "AutoregressiveNet":
        """Choose what is automatic on held-out rows, and then train each net on all rows.

        Parameters
        ----------
        {training_rows}

        Returns
        -------
        self
            The fitted model.
        """
        wishes = self._wishes()
        self.record_ = self._trained(*self._read_training(X, sample_weight), wishes, self.verbose)
        return self

    def _trained(
        self, schema: Any, batch: Batch, wishes: Wishes, verbose: int
    ) -> AutoregressiveRecord:
        rows = Rows.of(batch.values, batch.weight)
        seed = int(make_rng(self.random_state).integers(2**62))
        with training(_FITTING, 1, self.n_jobs, verbose) as tick:
            search = Search(schema.coding, schema.coding.rare_share(len(rows)), wishes, seed, tick)
            nets, settings, n_updates = search.trained(rows)
        return AutoregressiveRecord(
            schema=schema,
            nets=nets,
            l1_penalty=float(settings.l1),
            n_rows=len(rows),
            n_iter=-(-n_updates // rows.n_batches(settings.batch_size)),
            n_updates=n_updates,
            seed=seed,
        )

    @all_or_nothing
    @drops_weightless_rows
    @with_shared_docs
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "AutoregressiveNet":
        """Train each net for one pass over a chunk of rows.

        No rows are held out. Chunks should come in random order, and the first should have a few
        hundred rows. New labels join the alphabets that were not stated.

        Parameters
        ----------
        {training_rows}

        Returns
        -------
        self
            The updated model.
        """
        wishes = self._wishes()
        if hasattr(self, "record_"):
            old = self.record_
            schema, batch = old.schema.extend(self, X, sample_weight, ColumnArguments.of(self))
        else:
            schema, batch = self._read_training(X, sample_weight)
            blank = wishes._replace(n_epochs=0, n_orders=wishes.n_orders or _STREAMED_ORDERS)
            old = replace(self._trained(schema, batch, blank, verbose=0), n_rows=0)
        is_same = wishes.hidden_sizes in (None, old.hidden_layer_sizes)
        if not is_same or wishes.n_orders not in (None, len(old.nets)):
            raise ValueError(
                "hidden_layer_sizes or n_orders differs from the fitted model's. Call fit."
            )
        with training(_FITTING, 1, self.n_jobs, self.verbose) as tick:
            self.record_ = old.after_chunk(
                schema, Rows.of(batch.values, batch.weight), wishes, tick
            )
        return self

    def _estimate_likelihood(self, X: Any, weight: np.ndarray | None = None) -> LikelihoodEstimate:
        model = model_of(self)
        return model.likelihood(replace(model.read(X, scoring=True), weight=weight))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score. Gaps are summed out: exactly if they are few and discrete, and otherwise
            by an estimate, whose error `log_likelihood` gives.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, normalised, in the units of `X`.

        Warns
        -----
        LikelihoodWarning
            If the estimate for rows with gaps is not reliable.
        """
        estimate = self._estimate_likelihood(X)
        warn_if_unreliable(estimate)
        return estimate.per_sample

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Any:
        return self.record_.schema.decode(model_of(self).draw(n_samples, rng))
