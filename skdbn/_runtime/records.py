"""Records: the plain, frozen dataclasses that hold what a model has learned.

A saved model holds its record as nested dicts, so a record's name and fields are the saved format.
Its module and its methods are not.
"""

from dataclasses import fields
from typing import Any, ClassVar


class Record:
    """Base of the frozen dataclasses that can be saved.

    Their fields hold arrays, built-in values, public estimators and other records.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _by_name: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls) -> None:
        other = Record._by_name.get(cls.__name__, cls)
        if other.__module__ != cls.__module__:
            raise TypeError(f"{other.__module__} has a record named {cls.__name__} already.")
        Record._by_name[cls.__name__] = cls

    def to_plain(self) -> dict[str, Any]:
        """Return the record as a dict that names no class of this package."""
        values = {field.name: _to_plain(getattr(self, field.name)) for field in fields(self)}
        return {"record": type(self).__name__, "fields": values}

    @staticmethod
    def from_plain(value: Any) -> Any:
        """Undo `to_plain`."""
        if type(value) is list:
            return [Record.from_plain(item) for item in value]
        if type(value) is not dict or value.keys() != {"record", "fields"}:
            return value
        values = {name: Record.from_plain(item) for name, item in value["fields"].items()}
        return Record._by_name[value["record"]](**values)


def _to_plain(value: Any) -> Any:
    if type(value) is list:
        return [_to_plain(item) for item in value]
    return value.to_plain() if isinstance(value, Record) else value
