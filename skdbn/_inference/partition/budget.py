"""How much annealing is allowed, and how it is spent."""

from dataclasses import dataclass

from skdbn._inference.cost import step_seconds
from skdbn._machines.machine import Machine

_DEFAULT_BUDGET = 30.0  # nominal seconds
_SHARES_TOL = 0.1
# A layer whose step takes longer leaves the cache, so that a nominal second takes up to
# `_CACHE_PENALTY` real ones. To become reliable it needs not only slower steps but more of them,
# for more modes: its size squared times the work, up to `_MAX_LIMIT_FACTOR`.
_SMALL_STEP_SECONDS = 2e-6
_CACHE_PENALTY = 1.6
_MAX_LIMIT_FACTOR = 8


@dataclass(frozen=True)
class Budget:
    """What the user asked for. Times are nominal seconds."""

    n_chains: int | None  # None may adapt
    n_steps: int | None
    tol: float
    dear_tol: float  # what will do if `tol` is not cheap
    check: bool
    budget: float  # for reaching `tol`
    limit: float  # for becoming reliable; no smaller

    @classmethod
    def for_shares(cls, budget: float, limit: float) -> "Budget":
        """Return the effort for finding the modes, and their shares to about a tenth of each."""
        return cls(None, None, _SHARES_TOL, _SHARES_TOL, True, budget, limit)

    @property
    def pilot_budget(self) -> float:
        """What first runs take a share of, until they show trouble. It may exceed `budget`."""
        return min(self.limit, _CACHE_PENALTY * self.budget)


def time_limits(machine: Machine, stated: float | str) -> tuple[float, float]:
    """Return the `budget` and the `limit` of this machine, from a number of seconds or "auto"."""
    if not isinstance(stated, str):
        return stated, stated
    size = max(step_seconds(machine) / _SMALL_STEP_SECONDS, 1)
    budget = _DEFAULT_BUDGET / min(size, _CACHE_PENALTY)
    return budget, _DEFAULT_BUDGET * min(size**2, _MAX_LIMIT_FACTOR)


@dataclass(frozen=True)
class Tuning:
    """The search's rules of thumb, which `tests/benchmarks/calibration.py` holds to account."""

    # First runs: long enough for even weights, by which reverse chains are judged.
    first_steps: int = 200
    first_chains: int = 256
    first_share: float = 1 / 12  # of the pilot budget
    pilot_chains: int = 64  # to shape the schedule of a long run
    even_variance: float = 1.5  # of log-weights; above it a few chains carry the estimate

    # Reverse chains
    data_chains: int = 56  # from typical rows
    reverse_cost: float = 1.2  # in forward chains, since each is first relaxed

    # Far modes
    max_rounds: int = 16  # of adding them to the base
    runs_per_round: int = 3  # that the budget must still allow
    local_steps: int = 1000  # the most for a rough mass of one mode
    max_heavy_rounds: int = 4
    max_heavy_seeds: int = 24
    stuck_ess_share: float = 1 / 5  # below it, a few lucky chains reach a mode of their own
    # A slow tail yields to more steps, unlike a mode behind a barrier. This is how far to try.
    most_steps_if_they_help: int = 20_000
    most_steps_otherwise: int = 2_000
    retry_share: float = 0.5  # of what is left

    # Refinement. A factor multiplies a run's work.
    cheap_seconds: float = 0.5  # about one real second
    max_growth: float = 10  # a forecast further than that is poor
    min_retry_growth: float = 2
    usable_share: float = 0.95  # of what is left
    exhausted_growth: float = 0.3  # with less affordable, the budget counts as spent
    alarm_share: float = 2 / 3  # of the most that is reliable, above which `limit` is drawn on
    max_chain_numbers: int = 2**23  # bounds the memory of the states


TUNING = Tuning()
