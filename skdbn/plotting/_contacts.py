"""The pairs of sites that a model of an alignment takes for contacts."""

from typing import Any

import numpy as np

from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_integer
from skdbn.plotting._display import Display
from skdbn.sequences import contact_scores

_INCHES = (5.0, 5.0)


class ContactMapDisplay(Display):
    """The pairs of sites with the highest contact scores, over any known contacts.

    Parameters
    ----------
    scores : array-like of shape (n_sites, n_sites)
        As from `skdbn.sequences.contact_scores`.
    contacts : array-like of shape (n_sites, n_sites), optional
        True where two sites touch in a known fold.
    n_pairs : int, optional
        How many pairs to draw. By default as many as there are sites.
    separation : int, default=5
        The least distance along the chain, in sites, of a pair that is drawn.

    Attributes
    ----------
    pairs_ : ndarray of shape (n_pairs, 2)
        The sites of the drawn pairs, best first.
    precision_ : float or None
        The share of those that are known contacts.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn.plotting import ContactMapDisplay
    >>> scores = np.eye(8)[::-1]
    >>> ContactMapDisplay(scores, scores > 0, n_pairs=2).plot().precision_
    1.0
    """

    def __init__(
        self, scores: Any, contacts: Any = None, *, n_pairs: int | None = None, separation: int = 5
    ) -> None:
        self.scores = scores
        self.contacts = contacts
        self.n_pairs = n_pairs
        self.separation = separation

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, contacts: Any = None, *, ax: Any = None, **options: Any
    ) -> "ContactMapDisplay":
        """Draw the contacts that a fitted model predicts.

        Parameters
        ----------
        estimator : fitted Boltzmann machine of labels
            Also inside a search.
        X : array-like of shape (n_sequences, n_sites)
            The alignment.
        contacts : array-like of shape (n_sites, n_sites), optional
            The known contacts.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.
        **options
            `n_pairs` and `separation`.

        Returns
        -------
        ContactMapDisplay
        """
        return cls(contact_scores(estimator, X), contacts, **options).plot(ax)

    def plot(self, ax: Any = None) -> "ContactMapDisplay":
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        self
        """
        shape = (len(self.scores),) * 2
        scores = finite_array("scores", self.scores, shape)
        check_integer("n_pairs", self.n_pairs, 1, also=[None])
        check_integer("separation", self.separation, 1, len(scores) - 1)
        far = np.transpose(np.triu_indices(len(scores), self.separation))
        self.pairs_ = far[
            np.argsort(-scores[tuple(far.T)], kind="stable")[: self.n_pairs or len(scores)]
        ]
        known = (
            np.zeros(shape)
            if self.contacts is None
            else finite_array("contacts", self.contacts, shape)
        )
        is_right = known[tuple(self.pairs_.T)] > 0
        self.precision_ = None if self.contacts is None else float(is_right.mean())

        ax = self._use_axes(ax, _INCHES)
        ax.imshow(known > 0, cmap="Greys", vmin=0, vmax=5)
        kinds = [("Predicted", "o", "C0", ~is_right)]
        if self.contacts is not None:
            kinds = [("Right", "o", "C0", is_right), ("Wrong", "x", "C3", ~is_right)]
        for label, marker, colour, chosen in kinds:
            both = np.vstack([self.pairs_[chosen], self.pairs_[chosen, ::-1]])
            ax.scatter(*both.T, s=14, marker=marker, color=colour, label=label)
        ax.set(xlabel="Site", ylabel="Site")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return self
