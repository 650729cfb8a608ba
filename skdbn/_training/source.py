"""Training rows, read in shuffled chunks so that only a chunk is ever dense."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import draw_given_visible
from skdbn._runtime.blocks import BLOCK_ELEMENTS, dense, map_rows

_MAX_CACHED_ELEMENTS = 2**26

Prepare = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Source:
    """Rows of `data`, made into float32 input for a layer.

    `prepare` converts float64 blocks, and is None if `data` is converted already. Through each
    layer `below`, hidden states are then drawn afresh at every reading.
    """

    data: Any
    prepare: Prepare | None
    rows: np.ndarray
    below: tuple[Machine, ...] = ()

    @classmethod
    def of(cls, X: Any, prepare: Prepare) -> "Source":
        rows = np.arange(X.shape[0])
        if isinstance(X, np.ndarray) and X.size <= _MAX_CACHED_ELEMENTS and not _is_mapped(X):
            return cls(map_rows(lambda block: _single(prepare(block)), X), None, rows)
        return cls(X, prepare, rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.below[-1].n_hidden if self.below else self.data.shape[1]

    @property
    def _widest(self) -> int:
        return max([self.data.shape[1], *(machine.n_hidden for machine in self.below)])

    def through(self, machine: Machine) -> "Source":
        return replace(self, below=(*self.below, machine.frozen()))

    def split(self, n_rows: int, rng: np.random.Generator) -> tuple["Source", "Source"]:
        """Return `n_rows` random rows, and the rest."""
        rows = rng.permutation(self.rows)
        return replace(self, rows=rows[:n_rows]), replace(self, rows=rows[n_rows:])

    def sample(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return up to `n_rows` random rows; fewer if they are very wide."""
        n_rows = min(n_rows, len(self), max(16, 4 * BLOCK_ELEMENTS // self._widest))
        return self.read(rng.choice(self.rows, n_rows, replace=False), rng)

    def n_batches(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def epoch(self, batch_size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield every row once, in batches of nearly equal size: a short one would be noisy."""
        n_batches, order = self.n_batches(batch_size), rng.permutation(self.rows)
        edges = (np.arange(n_batches + 1) * len(order) // n_batches).tolist()
        per_chunk = max(1, BLOCK_ELEMENTS // (batch_size * self._widest))
        for first in range(0, n_batches, per_chunk):
            own = edges[first : first + per_chunk + 1]
            chunk = self.read(order[own[0] : own[-1]], rng)
            for start, stop in pairwise(own):
                yield chunk[start - own[0] : stop - own[0]]

    def batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield epoch after epoch."""
        while True:
            yield from self.epoch(batch_size, rng)

    def read(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.prepare is None:
            block = self.data.take(rows, axis=0)
        else:
            block = _single(self.prepare(dense(self.data[rows])))
        for machine in self.below:
            streams = new_streams(rng, len(block))
            block = draw_given_visible(machine, machine.rescale(block), streams)
        return block


def _single(block: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # the trainer reports it
        return block.astype(np.float32)


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)
