"""Progress bars with the time left, for terminals and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


@contextmanager
def progress(label: str, total: float, verbose: int) -> Iterator[Callable[[float], object]]:
    """Yield a function that moves the bar on by its argument. Work that ends early fills it."""
    if not verbose:
        yield lambda amount: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, bar_format=_FORMAT) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
        bar.update(total - bar.n)
