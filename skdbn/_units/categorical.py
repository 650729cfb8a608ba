"""Potts units. Each has one of several states, and is written as a one-hot group."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdbn._kernels.categorical import (
    add_log_softmax_sums,
    draw_one_hot,
    log_softmax_sums,
    softmaxes,
    write_softmaxes,
)
from skdbn._units.base import Units


@dataclass(frozen=True, eq=False)
class Categorical(Units):
    sizes: np.ndarray  # each unit's number of states

    @cached_property
    def edges(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    @cached_property
    def width(self) -> int:
        return int(self.edges[-1])

    @cached_property
    def density(self) -> float:
        return len(self.sizes) / self.width

    @cached_property
    def choices(self) -> np.ndarray:
        choices = np.ones(self.width)
        choices[self.edges[:-1]] = self.sizes
        return choices

    @property
    def first_state(self) -> np.ndarray:
        return self.one_hot(np.zeros((1, len(self.sizes))))[0]

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        total = np.zeros(field.shape[:-1])
        add = add_log_softmax_sums if field.dtype == np.float32 else add_log_softmax_sums.twin
        add(field.reshape(-1, self.width), self.edges, total.ravel())
        return total

    def log_measures(self, states: np.ndarray) -> np.ndarray:
        return np.zeros_like(states)

    def log_partitions(self, field: np.ndarray) -> np.ndarray:
        return np.repeat(log_softmax_sums(field, self.edges) / self.sizes, self.sizes, axis=-1)

    def mean(self, field: np.ndarray) -> np.ndarray:
        if field.dtype != np.float32:
            return softmaxes(field, self.edges)
        means = np.empty(field.shape, np.float32)
        rows = np.ascontiguousarray(field).reshape(-1, self.width)
        write_softmaxes(rows, self.edges, means.reshape(rows.shape))
        return means

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        """Add one row, shared evenly among each unit's states."""
        mean = np.maximum(mean, 0, dtype=np.float64)  # which rounding may have undershot
        counts = mean * n_rows + np.repeat(1 / self.sizes, self.sizes)
        return np.log(counts / (n_rows + 1))

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        draw_one_hot(drive, scale, bias, self.edges, streams, out)

    def n_states(self) -> int:
        return math.prod(self.sizes.tolist())

    def states(self, numbers: np.ndarray) -> np.ndarray:
        place_values = np.cumprod([1, *self.sizes[:-1]])
        return self.one_hot(numbers[:, None] // place_values % self.sizes)

    def one_hot(self, codes: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return the states in which each unit has the state numbered `codes`."""
        states: np.ndarray = np.zeros((len(codes), self.width), dtype)
        np.put_along_axis(states, codes.astype(np.intp) + self.edges[:-1], 1, axis=1)
        return states

    def codes(self, states: np.ndarray) -> np.ndarray:
        """Undo `one_hot`. Of mean states, return each unit's likeliest."""
        peaks = np.maximum.reduceat(states, self.edges[:-1], axis=1)
        places = np.where(
            states < np.repeat(peaks, self.sizes, 1), self.width, np.arange(self.width)
        )
        return np.minimum.reduceat(places, self.edges[:-1], axis=1) - self.edges[:-1]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum over each unit's states, along the last axis."""
        return np.add.reduceat(values, self.edges[:-1], axis=-1)
