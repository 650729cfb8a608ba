"""The parts of the two predictors' docstrings that are the same."""

from skdbn._estimator import docstrings

_PARTS = {
    "pretraining": """
    layers : sequence of int or RBM estimators, or DeepBeliefNet, default=(100, 100)
        The hidden layers, bottom first; search them as `layer0`, `layer0__learning_rate` and so
        on. Sizes mean Bernoulli layers trained by CD(1) and SGD, which gives sparse features.
        For a binary first layer, each feature's range, less outliers, is mapped to [0, 1]. With
        a `GaussianRBM` first, sizes mean what they do in `DeepBeliefNet`.

        A `DeepBeliefNet` reads numbers as it would alone. If it is fitted, say on unlabelled rows,
        it is neither retrained nor changed, and it survives `clone`. As a value in a parameter
        grid it must be wrapped in `FrozenEstimator`.
    pretrain : bool, default=True
        False starts the same network from random weights.
    pretrain_iter : int or "auto", default="auto"
        Epochs of pretraining for each layer that does not set its own. "auto" is 100, falling
        to 10 between 5,000 and 50,000 rows. A `DeepBeliefNet` keeps its own `n_iter`.""",
    "running": """
    layer_params : dict or None, default=None
        Parameters for layers given as sizes, such as ``{"layer0__n_iter": 20}``. `set_params`
        fills it in for you.
    n_jobs : int or None, default=None
        Threads. None and -1 use every core, or a worker's share. Results do not depend on it.
    verbose : int, default=0
        Show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds fine-tuning, and whatever in `layers` has no seed of its own.""",
    "network": """
    dbn_ : DeepBeliefNet or None
        The net before fine-tuning, or None without `pretrain`. Bernoulli layers that were given
        in a sequence model the rescaled features.
    coefs_ : list of ndarray of shape (n_inputs, n_outputs)
        The fine-tuned weights, bottom first, with the output layer last.
    intercepts_ : list of ndarray of shape (n_outputs,)
        Their biases.
    input_offset_, input_gain_ : ndarray of shape (n_inputs,)
        The network reads ``(X - input_offset_) * input_gain_``, clipped unless the first layer is
        Gaussian: to [0, 1] in the classifier, and to their training range in the regressor. Of a
        table with text or dates, it reads the numbers, up to 8 tents over each one's range, and a
        flag for each of a column's 100 commonest labels. A gap takes its inputs' training means,
        and sets a flag if its column had gaps in `fit`.""",
    "counts": """
    n_iter_ : int
        Epochs of fine-tuning run.
    n_features_in_ : int
        Number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.""",
}

fill_docstring = docstrings.fill_docstring(_PARTS)
