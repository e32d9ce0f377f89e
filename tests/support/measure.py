"""The project's measure of error: max|got - wanted| / max|wanted|, for each output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

TOLERANCE = 1e-4


def error(got: Any, wanted: Any) -> float:
    """Infinite unless infinities and NaNs are the same on both sides."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    finite = np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(got[finite] - wanted[finite]).max(initial=0)
    scale = np.abs(wanted[finite]).max(initial=0) or 1
    return np.inf if np.isnan(difference) else float(difference / scale)


def assert_close(got: Any, wanted: Any, tolerance: float = TOLERANCE, name: str = "output") -> None:
    """Compare arrays, lists of them, or dictionaries, whose names and order must agree too.

    Shapes and types must be the same, and integers and bools equal.
    """
    if isinstance(wanted, Mapping):
        assert list(got) == list(wanted), f"outputs are {list(got)}, not {list(wanted)}"
        for key in wanted:
            assert_close(got[key], wanted[key], tolerance, key)
    elif isinstance(wanted, Sequence):
        arrays = list(got.values()) if isinstance(got, Mapping) else got
        for index, pair in enumerate(zip(arrays, wanted, strict=True)):
            assert_close(*pair, tolerance, f"{name} {index}")
    else:
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert got.shape == wanted.shape, f"{name} has shape {got.shape}, not {wanted.shape}"
        assert got.dtype == wanted.dtype, f"{name} is {got.dtype}, not {wanted.dtype}"
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted, err_msg=name)
        else:
            found = error(got, wanted)
            assert found <= tolerance, f"{name} is off by {found:.3g}; {tolerance:g} is allowed"
