"""The parts of the baselines' docstrings that are the same."""

from skdbn._estimator.docstrings import fill_docstring

with_shared_docs = fill_docstring(
    {
        "means": """
    means : {"free", "shared"}, default="free"
        "free" learns a mean for each component. "shared" puts all at the data mean, as Theis et
        al. (2011) do for image patches.""",
        "em_parameters": """
    max_iter : int, default=500
        Most EM steps from each start.
    tol : float, default=1e-5
        Stop when a step changes the log-likelihood by less than this, in nats per row and
        feature. With 0, exactly `max_iter` steps are taken.""",
        "start_parameters": """
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.""",
        "em_attributes": """
    n_iter_ : int
        EM steps of the kept run.
    converged_ : bool
        Whether that run met `tol`.""",
        "input_attributes": """
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.""",
        "training_rows": """
    X : array-like of shape (n_samples, n_features)
        Training rows.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), optional
        How many copies each row counts as; 0 drops it. Weights that sum to less than their
        effective sample size, ``sum(w)**2 / sum(w**2)``, stand for that many rows.""",
        "criterion": """
    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Rows to score, usually the training rows.
    sample_weight : array-like of shape (n_samples,), optional
        How many copies each row counts as, as in `fit`.

    Returns
    -------
    float
        Lower is better. The log-likelihood is in nats, summed over the rows.""",
    }
)
