"""The classifier that starts from a deep belief net."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from skdbn._data.columns import Column, built_in, label_array
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import all_or_nothing
from skdbn.dbn._docs import fill_docstring
from skdbn.dbn._predictor import FineTunedNet
from skdbn.dbn._targets import counted_targets
from skdbn.dbn._tasks import Classes


@fill_docstring
class DBNClassifier(ClassifierMixin, FineTunedNet):
    """Sigmoid network that starts from a deep belief net and is fine-tuned by backpropagation.

    Fine-tuning runs Adam with dropout until held-out rows stop gaining. It then goes back to the
    best network, and trains as long again on all rows while the rate falls to zero. Units
    that pretraining left unresponsive to the data start from random weights.

    Parameters
    ----------
    {pretraining}
    max_iter : int or "auto", default="auto"
        Most epochs of fine-tuning. "auto" is 400, falling to 60 between 3,000 and 20,000 rows.
    learning_rate : float or "auto", default="auto"
        Step size of fine-tuning. "auto" depends on the widest layer.
    batch_size : int, default=100
        Most rows in one update of fine-tuning.
    dropout : float, default=0.2
        Share of the hidden units left out of each update.
    input_dropout : float or "auto", default="auto"
        Share of the features left out. "auto" is 0.2 from 50 features on, and otherwise 0.
    weight_decay : float, default=0.0
        Strength of the L2 penalty on the weights in fine-tuning, per row.
    validation_fraction : float, default=0.1
        Share of each class held out for early stopping. If that is under 100 rows, several folds
        take turns. If it is under one row, as with 0, all `max_iter` epochs are run.
    n_iter_no_change : int, default=10
        Checks without a better held-out Brier score that end the search. A check follows each
        epoch, but no sooner than 20 updates after the last.
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {network}
    learning_curve_ : dict of ndarray
        "epoch" and "loss", the training cross-entropy in nats under dropout. With early
        stopping also "validation_epoch", "validation_brier" and "validation_accuracy".
    {counts}

    Examples
    --------
    >>> from skdbn import DBNClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25, ["even", "odd", "odd", "even"] * 25
    >>> DBNClassifier(random_state=0).fit(X, y).predict([[0, 1], [1, 1]]).tolist()
    ['odd', 'even']
    """

    classes_ = fitted("classes")

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "DBNClassifier":
        """Pretrain the layers, unless they are a fitted net, and fine-tune them on the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows: numbers, or a frame as read, with text, dates and gaps. Identifiers and
            free text are skipped. Sparse and memory-mapped numbers without gaps are read a chunk
            at a time.
        y : array-like of shape (n_samples,)
            Class labels. A row whose label is a gap (NaN or None) serves pretraining only.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts beside the others. A row of weight 0 is not read.

        Returns
        -------
        self
        """
        with counted_targets(self, X, y, sample_weight) as (rows, y, weight):
            y = column_or_1d(y, warn=True)
            is_labelled = ~Column("y", y).gaps()
            known = y[is_labelled]
            if y.dtype == object and not all(isinstance(label, str) for label in known):
                known = label_array(list(map(built_in, known)))
            check_classification_targets(known)
            labels = np.full(len(y), -1)
            classes, labels[is_labelled] = np.unique(known, return_inverse=True)
            if len(classes) < 2:
                found = f"1 class: {classes[0]}" if len(classes) else "nothing but gaps"
                raise ValueError(f"y must hold at least 2 classes; got {found}.")
            self.record_ = replace(self._fit(rows, labels, weight, Classes()), classes=classes)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log-probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Finite, in nats, with columns in the order of `classes_`.
        """
        return log_softmax(self._outputs(X), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]
