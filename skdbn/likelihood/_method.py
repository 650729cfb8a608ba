"""Which way to log Z an estimator's `partition` stands for."""

from typing import Any

from skdbn._inference import enumeration
from skdbn._machines.machine import Machine
from skdbn.likelihood.partition import AIS, Exact


class ThriftyAIS(AIS):
    """What "auto" stands for. It settles for a larger error where `tol` would take seconds."""

    _dear_tol = 1 / 30  # a third of the work, and still a third of a difference that matters


def partition_method(partition: Any, machine: Machine) -> Exact | AIS:
    """Return the method, having checked that it suits the machine."""
    if isinstance(partition, str) and partition == "auto":
        is_small = enumeration.enumeration_work(machine) <= enumeration.CHEAP_WORK
        return Exact() if is_small else ThriftyAIS()
    if not isinstance(partition, Exact | AIS):
        raise ValueError(f"partition must be 'auto', Exact() or AIS(...); got {partition!r}.")
    partition._check(machine)
    return partition
