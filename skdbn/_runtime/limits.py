"""Refuse at once what cannot fit in memory."""

MAX_ARRAY_BYTES = 2**31


def check_fits_in_memory(n_numbers: float, what: str, remedy: str) -> None:
    """Raise ValueError if a float64 array of `n_numbers` entries would pass the limit."""
    if 8 * n_numbers > MAX_ARRAY_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_numbers / 2**30:,.1f} GiB; the limit for one array is "
            f"{MAX_ARRAY_BYTES // 2**30} GiB. {remedy}"
        )
