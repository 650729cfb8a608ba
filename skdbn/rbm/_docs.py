"""The parts of the layers' docstrings that are the same."""

from skdbn._estimator import docstrings

_PARTS = {
    "hidden_units": """
    hidden_units : {"bernoulli", "gaussian", "relu"}, default="bernoulli"
        Bits; real values, which add ``y'y/2`` to the energy; or such values cut off below zero. A
        real unit's scale is learned in its weights, and its threshold in its bias. Real units are
        refused over Gaussian columns, where Z can be infinite, and in deep models.
    weight_sparsity : float, default=0.0
        Strength, per row, of the penalty ``sum(abs(w))**2 / (2 * len(w))`` on each hidden unit's
        weights w (Tubiana, Cocco and Monasson, 2019). At about 0.1 a unit uses few columns.""",
    "training_parameters": """
    n_iter : int or "auto", default="auto"
        Epochs. "auto" trains for up to about 200 (more on small data, fewer on large), and
        ends sooner if the likelihood of held-out rows falls. The last epochs use all rows.
    learning_rate : float or "auto", default="auto"
        Step size. "auto" depends on the optimizer and the size of the layer.
    batch_size : int or "auto", default="auto"
        Most rows in one update. "auto" is 100.
    algorithm : {"auto", "pcd", "cd", "pt"}, default="auto"
        The negative phase: persistent chains, contrastive divergence, or persistent chains with
        parallel tempering over 8 replicas. "auto" is "pcd" whose chains also jump between the
        data's clusters, and to modes that grow far from the data.
    n_gibbs_steps : int or "auto", default="auto"
        Gibbs steps in one update, the n of CD(n). "auto" is 3 for "pcd" with "adam", else 1.
    n_chains : int or "auto", default="auto"
        Persistent chains. "auto" is `batch_size`, but above 100 no more than the rows.
    optimizer : {"auto", "adam", "sgd"}, default="auto"
        "adam" uses centred gradients, and a rate that falls to zero over the last 60% of
        `fit`. "sgd" is the plain rule of Theis et al., at a constant rate. "auto" is "adam",
        in a `BernoulliRBM` at a rate of at most 0.01.
    momentum : float or "auto", default="auto"
        Momentum of "sgd", where "auto" is 0.9, or the memory of Adam's mean gradient, where it
        is 0.3.
    weight_decay : float or "auto", default="auto"
        Strength of the L2 penalty on the couplings, per row. "auto" is 0 for "sgd", and for
        "adam" a weak Gaussian prior, whose share falls as rows are added. If `n_iter="auto"`
        sees overfitting, it is raised; under discrete units a `decay_scale` is then chosen too.
    decay_scale : float or None, default=None
        A number s makes that prior heavy-tailed: a weight w decays by ``weight_decay * w / (1 +
        (w / s)**2)``. Small weights shrink and large ones hardly do, which suits data where each
        hidden unit needs few features. Raise `weight_decay` with it.
    validation_fraction : float or "auto", default="auto"
        Share of the rows held out to track the likelihood. "auto" is none, unless
        `n_iter="auto"`: then a tenth, but 100 to 2,000 rows and at most a quarter.
    partition : "auto", Exact or AIS, default="auto"
        How log Z is computed, on first need. "auto" enumerates if that takes about a second, and
        is `AIS()` otherwise, but accepts an error of 1/30 nats where 0.02 would take longer.
    n_jobs : int or None, default=None
        Threads. None and -1 use every core, or in a parallel search the worker's share.
        Results do not depend on it.
    verbose : int, default=0
        Show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds training, log Z and `gibbs`.""",
    "weight_attributes": """
    components_ : ndarray of shape (n_components, n_features)
        Weights W.
    intercept_visible_ : ndarray of shape (n_features,)
        Visible biases b.
    intercept_hidden_ : ndarray of shape (n_components,)
        Hidden biases c.""",
    "fitted_attributes": """
    h_samples_ : ndarray of shape (n_chains, n_components)
        Hidden states of the trained model, one for each training chain. Read-only.
    learning_curve_ : dict of ndarray of shape (n_points,)
        "epoch" and "reconstruction_error" during `fit`. If rows were held out, also
        "train_log_likelihood" and "validation_log_likelihood" in nats per row; these use a
        short, unchecked estimate of log Z and serve to watch training, not to report. The
        validation entries are NaN for the last epochs of `n_iter="auto"`, which use all rows.
    n_iter_ : int
        Epochs run.
    n_features_in_ : int
        Number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.""",
    "training_rows": """
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How many copies each row counts as. Scale weights that are not counts, such as a
            survey's, to a mean of 1 or less.""",
    "table_attributes": """
    categories_ : list of ndarray
        The labels of each categorical column. Read-only.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are categorical. Read-only.
    components_ : ndarray of shape (n_components, n_states)
        Weights W, column by column: one for each label or cell, or one if the column is Gaussian.
        Tied columns share one set. A hidden unit's weights on a set sum to zero.
    intercept_visible_ : ndarray of shape (n_states,)
        Visible biases b, in the same order.
    intercept_hidden_ : ndarray of shape (n_components,)
        Hidden biases c.""",
    "categories": """
    categories : "auto", "shared", list or dict, default="auto"
        "auto" takes a column's declared pandas categories, and failing that the labels seen in it.
        "shared" pools the labels of all columns, as in a sequence alignment. Or state them: one
        list for all columns, a list for each, or a dict by column. A label outside stated or
        declared categories is an error. Labels taken from the data get one more, rare state, which
        all other labels share. They warn when they are scored, and `sample` never draws them.""",
    "given_parameters": """
        components : array-like of shape (n_components, n_visible)
            Weights W, laid out as `components_`.
        intercept_visible : array-like of shape (n_visible,)
            Visible biases b.
        intercept_hidden : array-like of shape (n_components,)
            Hidden biases c.
        X : array-like of shape (n_samples, n_features), optional
            Typical data, which places and checks the annealing as training data would.
        **params
            Constructor arguments, such as `partition` and `random_state`.""",
}

fill_docstring = docstrings.fill_docstring(_PARTS)
