"""Refuse at once what cannot fit in memory."""

import math
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

GIB = 2**30
MAX_ARRAY_BYTES = 2 * GIB

# A job under this size is not worth asking the system about.
_SMALL_JOB_BYTES = 2**26

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def check_fits_in_memory(n_numbers: float, what: str, remedy: str, *, copies: float = 1) -> None:
    """Refuse an array of `n_numbers` float64 entries, or a job that holds `copies` times that."""
    if 8 * n_numbers > MAX_ARRAY_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_numbers / GIB:,.1f} GiB; the limit for one array is "
            f"{MAX_ARRAY_BYTES // GIB} GiB. {remedy}"
        )
    check_job_fits(8 * n_numbers * copies, what, remedy)


def check_job_fits(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a job whose peak of `n_bytes` is more than this process can still have."""
    if n_bytes > _SMALL_JOB_BYTES and n_bytes > (room := memory_left()):
        raise ValueError(
            f"{what} would need about {n_bytes / GIB:,.1f} GiB of memory, and this process can "
            f"have {room / GIB:,.1f} GiB more. {remedy}"
        )


def memory_left() -> float:
    """Return the bytes that the machine, the control groups and the address space still allow."""
    if sys.platform == "win32":  # which does not overcommit, so an allocation itself fails cleanly
        return math.inf
    import resource

    mapped, resident = _own_memory()
    room = min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *_cgroup_limits()]) - resident
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return room if address_space == resource.RLIM_INFINITY else min(room, address_space - mapped)


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control group and of all above it, which bind too.

    A container may see its own group as the root, and then none of the others.
    """
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2
            root, file = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, file = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(name.lstrip("/"))
        texts = (_read(root / folder / file) for folder in (group, *group.parents))
        yield from map(int, filter(str.isdigit, texts))


def _read(path: Path) -> str:
    """Return nothing for a file that is missing or forbidden."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def _own_memory() -> tuple[int, int]:
    """Return the bytes that this process has mapped, and those it holds apart from files."""
    if sys.platform != "linux":
        return 0, 0
    mapped, resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[:3])
    return mapped * mmap.PAGESIZE, (resident - of_files) * mmap.PAGESIZE
