"""Read an alignment's file through Biopython."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path

import numpy as np

_FORMATS = {
    ".fasta": "fasta", ".fa": "fasta", ".fas": "fasta", ".faa": "fasta", ".fna": "fasta",
    ".afa": "fasta", ".mfa": "fasta", ".a2m": "a2m", ".a3m": "a2m",
    ".sto": "stockholm", ".stk": "stockholm", ".sth": "stockholm", ".stockholm": "stockholm",
}  # fmt: skip
_INSERTIONS = str.maketrans("", "", "abcdefghijklmnopqrstuvwxyz.")


def read_alignment(path: str | PathLike[str], format: str | None = None) -> np.ndarray:
    """Read aligned sequences as a table of letters. This needs the extra ``sequences``.

    Parameters
    ----------
    path : str or path
        A FASTA, A2M, A3M or Stockholm file. Of a Stockholm file, the first alignment is read.
    format : {"fasta", "a2m", "stockholm"}, optional
        By default the file's ending tells. "a2m" drops insertions, which are small letters and
        dots. "stockholm" drops the columns that hold small letters, as Pfam marks its insertions.
        "fasta" drops nothing, and makes small letters capitals.

    Returns
    -------
    ndarray of shape (n_sequences, n_sites)
        Capital letters, with "-" for a deletion. That is one more label, and not a gap to sum out.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from skdbn.sequences import read_alignment
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder) / "family.a2m"
    ...     _ = path.write_text(">one\\nACkD\\n>two\\nA-.D\\n")
    ...     read_alignment(path).tolist()
    [['A', 'C', 'D'], ['A', '-', 'D']]
    """
    try:
        from Bio import SeqIO
    except ImportError as error:
        raise ImportError("Alignments need Biopython: pip install 'skdbn[sequences]'.") from error
    path = Path(path)
    kind = format or _FORMATS.get(path.suffix.lower())
    if kind not in _FORMATS.values():
        raise ValueError(
            f"Give format as 'fasta', 'a2m' or 'stockholm' for {path}; got {format!r}."
        )
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            parsed = SeqIO.parse(file, "stockholm" if kind == "stockholm" else "fasta-pearson")
            records = [(record.id, str(record.seq)) for record in parsed]
    except ValueError as error:
        if "different lengths" in str(error):  # which does not say whose
            _check_aligned(path, _stockholm_lines(path))
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from error
    if not records:
        raise ValueError(f"{path} holds no {kind} record.")
    if kind == "a2m":
        records = [(name, text.translate(_INSERTIONS)) for name, text in records]
    _check_aligned(path, records)

    texts = [text for _, text in records]
    letters = np.array([text.upper().replace(".", "-") for text in texts])[:, None].view("U1")
    if kind == "stockholm":
        codes = np.array(texts)[:, None].view(np.uint32)
        is_insertion = np.any((codes >= ord("a")) & (codes <= ord("z")), axis=0)
        return letters if is_insertion.all() else letters[:, ~is_insertion]
    return letters


def _check_aligned(path: Path, records: list[tuple[str, str]]) -> None:
    [(usual, _)] = Counter(len(text) for _, text in records if text).most_common(1) or [(1, 0)]
    for number, (name, text) in enumerate(records, 1):
        where = f"Record {number} of {path}, {name!r},"
        if len(text) != usual:
            found = f"has {len(text)} sites, where most have {usual}" if text else "is empty"
            raise ValueError(
                f"{where} {found}. Align the sequences, or drop that one. If small letters mark "
                "insertions, give format='a2m'."
            )
        if odd := re.search(r"[^A-Za-z.*?-]", text):
            raise ValueError(f"{where} holds {odd.group()!r}, which is no letter of a sequence.")


def _stockholm_lines(path: Path) -> list[tuple[str, str]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n//")[0]
    joined: dict[str, str] = {}
    for name, letters in re.findall(r"^([^#\s]\S*)[ \t]+(\S+)", text, re.MULTILINE):
        joined[name] = joined.get(name, "") + letters
    return list(joined.items())
