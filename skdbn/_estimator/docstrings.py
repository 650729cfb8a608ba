"""Docstring text that several estimators share."""

from collections.abc import Callable, Mapping
from inspect import cleandoc
from typing import TypeVar

Documented = TypeVar("Documented")


def fill_docstring(parts: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """Return a decorator that puts each of `parts` in the place of `{its_name}`."""

    def fill(documented: Documented) -> Documented:
        if documented.__doc__:  # None under python -OO
            text = cleandoc(documented.__doc__)
            for name, part in parts.items():
                text = text.replace(f"{{{name}}}", cleandoc(part))
            documented.__doc__ = text
        return documented

    return fill
