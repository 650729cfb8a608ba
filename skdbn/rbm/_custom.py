"""The family with visible units of the user's own type."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._codecs.discrete import Identity
from skdbn._data.schema import Batch, Schema
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._runtime.blocks import dense_blocks
from skdbn._units.elementwise import Elementwise
from skdbn.rbm._parameters import Parameters, no_weights
from skdbn.rbm.unit_type import UnitType


@dataclass(frozen=True, eq=False)
class UnitSchema(Schema):
    """Columns of the values that a type of unit can take."""

    unit_type: UnitType

    @property
    def is_discrete(self) -> bool:
        return self.unit_type.is_discrete

    def checked(self, values: Any, *, scoring: bool) -> Any:
        kind = self.unit_type
        for block in dense_blocks(values):
            is_foreign = ~np.isnan(block)
            is_foreign[is_foreign] = ~np.isfinite(kind.log_measure(block[is_foreign]))
            if is_foreign.any():
                row, column = np.argwhere(is_foreign)[0]
                raise ValueError(
                    f"Column {column} holds {block[row, column]:g}, which a unit of the type "
                    f"{type(kind).__name__} cannot take."
                )
        return values


class CustomParameters(Parameters):
    schema: UnitSchema

    def layer(self) -> Layer:
        units = Elementwise(self.schema.unit_type, self.schema.n_features)
        return Layer(Bipartite.of(units, *self.checked_arrays(self.schema.n_features)), Identity())

    @classmethod
    def read(cls, options: Any, owner: Any, X: Any, sample_weight: Any) -> tuple[Schema, Batch]:
        return UnitSchema.learn(owner, X, sample_weight, checked_copy(options.units))

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        units = Elementwise(schema.unit_type, schema.n_features)
        machine = Bipartite.blank(units, options.n_components)
        return cls(schema=schema, **no_weights()), Layer(machine, Identity())


def checked_copy(units: Any) -> UnitType:
    """Return a copy of the argument `units`, since a kept log Z holds for its state alone."""
    if not isinstance(units, UnitType):
        raise TypeError(f"units must be an instance of a UnitType; got {units!r}.")
    Elementwise(units, 1).check_consistent()
    return deepcopy(units)
