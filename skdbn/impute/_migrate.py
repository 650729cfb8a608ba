"""Open imputers of format 2, which held what they had learned as separate attributes."""

from typing import Any

import numpy as np

from skdbn.impute._columns import ImputerRecord


def migrate_imputer(old: dict[str, Any]) -> None:
    """Take them out of `old`, the estimator's saved state."""
    old.update(min_value=-np.inf, max_value=np.inf)
    if "estimator_" not in old:
        return
    names = "is_numeric", "is_modelled", "is_kept", "constants", "has_labels", "seed", "n_draws"
    old["record_"] = ImputerRecord(
        estimator=old.pop("estimator_"),
        indicator=old.pop("indicator_"),
        **{name: old.pop(f"_{name}") for name in names},
    )
