"""Judging random numbers by their distribution."""

import numpy as np

QUANTILES = np.linspace(0.02, 0.98, 25)


def assert_distributed_alike(got: np.ndarray, wanted: np.ndarray) -> None:
    """Kolmogorov and Smirnov's distance, with a bound that chance exceeds once in 10^9 times."""
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    marks = np.quantile(wanted.astype(np.float64), QUANTILES)
    shares = [(array.reshape(-1, 1) <= marks).mean(0) for array in (got, wanted)]
    assert np.abs(shares[0] - shares[1]).max() < np.sqrt(np.log(2e9) / got.size)
