"""Say what is wrong with a column's labels, and what an unseen one costs."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from numbers import Number
from typing import Any

import numpy as np

from skdbn._data.columns import is_number
from skdbn._runtime.warn import warn

# Under this many rows, even a real category may well never repeat.
_MIN_ROWS_TO_JUDGE = 30
# Shares of distinct labels among the rows.
_IDENTIFIER_SHARE = 0.9
_SUSPECT_SHARE = 0.5
# A few fractions can be categories, such as doses or half-star ratings. More are measurements.
_MAX_FRACTIONS = 20
_MAX_LISTED = 3
# By difflib's ratio, one wrong letter in four is still a likely slip.
_MIN_LIKENESS = 0.75
_GAP_MARKERS = {
    "",
    "?",
    ".",
    "-",
    "--",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "missing",
}
_DATE = r"(\d{4}-\d\d?-\d\d?|\d\d?([./-])\d\d?\2\d{2,4})([ T]\d.*)?"
# Text that a reader could not take for a number or a date, with the cause and the cure
_MISREADINGS = {
    r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?": ("numbers with commas", "thousands=',' or decimal=','"),
    r"[+-]?\d+(\.\d{3})*,\d+": ("numbers with decimal commas", "decimal=','"),
    r"[+-]?\d{1,3}([.'\u2019\s]\d{3})+([.,]\d+)?": ("numbers with thousands marks", "thousands"),
    r"[(+\u2212-]?[$€£¥]?\s?[+-]?[\d.,]*\d\s?[%$€£¥)]?": (
        "numbers with signs or units",
        "converters",
    ),
    _DATE: ("dates", "parse_dates"),
}
_MISREAD_SHARE = 0.8  # of the rows
_MOST_NUMBERED_LABELS = 10  # such as the answers to an item
# An imputer or a net has no such argument of its own, and partial_fit cannot change it.
HOW_TO_STATE = (
    "fit anew with the labels stated, as in MixedRBM(categories=...), which can be a net's first "
    "layer or an imputer's estimator"
)


def check_is_categorical(
    name: str, labels: Sequence[Any], n_rows: float, *, refuse: bool = True
) -> None:
    """Refuse identifiers and real numbers, for which a label says nothing about the next row.

    Doubtful cases draw a warning, and without `refuse` all do.
    """
    _check_has_no_gap_marker(name, labels, refuse=refuse)
    if sum(map(_is_fraction, labels)) > _MAX_FRACTIONS:
        is_certain = True
        message = (
            f"{name} is taken as categorical, but holds real numbers: {len(labels):,} distinct "
            f"ones, such as {_listed(labels)}. Give it a numeric type and leave it real in "
            "MixedRBM or LatentClassModel."
        )
    elif n_rows >= _MIN_ROWS_TO_JUDGE and len(labels) > _SUSPECT_SHARE * n_rows:
        is_certain = len(labels) >= _IDENTIFIER_SHARE * n_rows
        message = (
            f"{name} looks like a column of identifiers or measurements: it has {len(labels):,} "
            f"distinct labels in {n_rows:,.0f} rows, such as {_listed(labels)}. Drop it, "
            "or model it as real."
        )
    else:
        return
    message += f" If they really are categories, {HOW_TO_STATE}."
    if refuse and is_certain:
        raise ValueError(message)
    warn(message)


def is_beyond_labels(labels: Sequence[Any], n_rows: int) -> bool:
    """Tell whether these are identifiers, free text or written dates.

    Numbers that were saved as text are not: the checks that refuse those say how to read them.
    """
    texts = [str(label).strip() for label in labels]
    if are_written_dates(labels):
        return True
    if n_rows < _MIN_ROWS_TO_JUDGE or len(labels) <= _SUSPECT_SHARE * n_rows:
        return False
    if all(text.isdecimal() for text in texts):
        return len(labels) >= _IDENTIFIER_SHARE * n_rows
    return sum(_misreading(text) >= 0 for text in texts) < _MISREAD_SHARE * len(texts)


def are_written_dates(labels: Sequence[Any]) -> bool:
    are_dates = (isinstance(label, str) and re.fullmatch(_DATE, label.strip()) for label in labels)
    return len(labels) > _MOST_NUMBERED_LABELS and all(are_dates)


def check_is_not_misread(name: str, labels: Sequence[Any], which: np.ndarray) -> None:
    """Refuse numbers or dates that were saved as text. Warn if they are few enough for labels."""
    counts = np.bincount(which[which >= 0], minlength=len(labels))
    forms = np.array([_misreading(label) for label in labels], int)
    is_value = forms >= 0
    are_codes = any(isinstance(x, str) and re.fullmatch(r"0\d+", x) for x in labels)
    if are_codes or not is_value.any() or counts[is_value].sum() < _MISREAD_SHARE * counts.sum():
        return
    is_certain = is_value.sum() > _MOST_NUMBERED_LABELS
    if (is_marked := is_value & (forms < len(_MISREADINGS))).any():
        form = np.bincount(forms[is_marked]).argmax()
        cause, option = list(_MISREADINGS.values())[form]
        found = f"{cause}, such as {labels[int(np.argmax(forms == form))]!r}"
    elif not is_certain:
        return
    elif words := [label for label, own in zip(labels, is_value, strict=True) if not own]:
        found = f"numbers and {_listed(words)}, which may mark gaps"
        option = f"na_values={words[:_MAX_LISTED]}"
    else:
        found, option = f"numbers, such as {labels[0]!r}", "dtype=float"
    message = (
        f"{name} holds {found}. As text, it would be taken as categorical. Convert it, or "
        f"read it with {option} in pandas.read_csv. If these are labels, give the column the "
        "category type, or name it in categorical_features."
    )
    if is_certain:
        raise ValueError(message)
    warn(message)


def _misreading(label: Any) -> int:
    """Return the number of its form among `_MISREADINGS`, one more if it is plain, or else -1."""
    if not _is_word(label):
        return len(_MISREADINGS)
    text = label.strip() if isinstance(label, str) else ""
    return next((k for k, form in enumerate(_MISREADINGS) if re.fullmatch(form, text)), -1)


def _check_has_no_gap_marker(name: str, labels: Sequence[Any], *, refuse: bool) -> None:
    """One marker among numbers makes a reader take the whole column for text."""
    words = [label for label in labels if _is_word(label)]
    n_numbers = len(labels) - len(words)
    are_markers = all(str(word).strip().casefold() in _GAP_MARKERS for word in words)
    is_certain = n_numbers > _MAX_FRACTIONS
    if not (words and n_numbers and (are_markers or (is_certain and len(words) == 1))):
        return
    message = (
        f"{name} holds numbers and {_listed(words)}, so it is taken as categorical. If that marks "
        f"a gap, make it NaN and the column numeric, as na_values={words} does in "
        f"pandas.read_csv. If they all are categories, {HOW_TO_STATE}."
    )
    if refuse and is_certain and are_markers:
        raise ValueError(message)
    warn(message)


def _is_word(label: Any) -> bool:
    number = as_number(label)
    return number is None or math.isnan(number)


def _is_fraction(label: Any) -> bool:
    number = as_number(label)
    return number is not None and not number.is_integer()


def as_number(label: Any) -> float | None:
    if not (is_number(label) or isinstance(label, str)):
        return None
    try:
        return float(label)
    except (ValueError, OverflowError):
        return None


def _plain_form(label: Any) -> Any:
    """Return what is left of a label without its case, its spaces and its type."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    number = as_number(text)
    if number is not None and math.isfinite(number):
        with suppress(InvalidOperation):
            return Decimal(text)  # exact, so that long codes stay apart
    return "".join(text.casefold().split())


def _difference(label: Any, twin: Any) -> str:
    if not (isinstance(label, str) and isinstance(twin, str)):
        return f"type ({type(label).__name__}, not {type(twin).__name__})"
    if label.casefold() == twin.casefold():
        return "case"
    if "".join(label.split()) == "".join(twin.split()):
        return "spaces"
    return "case and spaces" if as_number(label) is None else "how the number is written"


def warn_of_twins(name: str, labels: Sequence[Any]) -> None:
    """Warn of two labels that are probably one, typed in two ways."""
    first_with_form: dict[Any, Any] = {}
    for label in labels:
        twin = first_with_form.setdefault(_plain_form(label), label)
        if twin is not label:
            warn(
                f"{name} holds both {label!r} and {twin!r}, which differ only by "
                f"{_difference(label, twin)}. They are modelled as two categories. Make them "
                f"equal if they are one. To silence this warning, {HOW_TO_STATE}."
            )
            return


def describe_strangers(strangers: Sequence[Any], known: Sequence[Any]) -> str:
    """List labels that are not `known`, with the likely cause for the first that has one."""
    by_form = {_plain_form(label): label for label in known}
    texts = [label for label in known if isinstance(label, str)]
    for label in strangers:
        if _plain_form(label) in by_form:
            twin = by_form[_plain_form(label)]
            cause = _difference(label, twin)
            return f"{_listed(strangers)} ({label!r} differs from {twin!r} only by {cause})"
    for label in strangers[:_MAX_LISTED]:
        if close := get_close_matches(str(label), texts, 1, _MIN_LIKENESS):
            return f"{_listed(strangers)} ({label!r} is close to the known {close[0]!r})"
    return _listed(strangers)


def _listed(labels: Sequence[Any]) -> str:
    more = ", ..." if len(labels) > _MAX_LISTED else ""
    return ", ".join(repr(label) for label in labels[:_MAX_LISTED]) + more


def warn_of_unseen(complaints: list[tuple[int, str]]) -> None:
    """Warn once for all columns. Each complaint is a number of rows, and what was found there."""
    worst = sorted(complaints, key=lambda complaint: -complaint[0])[:_MAX_LISTED]
    n_others = len(complaints) - len(worst)
    others = f" So do {n_others} more columns." if n_others else ""
    warn(
        f"X holds labels that were not seen in training. {'. '.join(text for _, text in worst)}."
        f"{others} Each gets a small share of its column's rare state, so the row is unlikely. "
        f"Correct the labels, or {HOW_TO_STATE}."
    )


def unseen_log_share(label: Any) -> float:
    """Return the log of an unseen label's share of its column's rare state.

    Under one fixed law a label is of four equally likely kinds. Text, bytes and whole numbers are
    then spelled byte by byte, where each byte and an end mark are equally likely. Any other label,
    such as a fraction or a date, is one of 2**64, as its hash is. So equal labels get equal shares.
    """
    is_numeric = isinstance(label, Number) and not isinstance(label, np.timedelta64)
    if is_numeric and label == int(label.real):
        label = str(int(label.real))
    if isinstance(label, str):
        label = label.encode(errors="surrogatepass")
    if isinstance(label, bytes):
        return -np.log(4) - (len(label) + 1) * np.log(256 + 1)
    return -np.log(4) - 64 * np.log(2)
