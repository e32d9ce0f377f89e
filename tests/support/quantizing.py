"""Quantizing a model, and judging the result in its own runtime."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from support.generated_c import CompiledModel
from support.program import report
from support.runtimes import Arrays, run_file


def snr(got: Any, wanted: Any) -> float:
    """In dB."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    return float(10 * np.log10(np.square(wanted).sum() / (np.square(got - wanted).sum() + 1e-300)))


def quantize(
    source: Path, target: Path, mode: str, samples: Arrays | None, *flags: object, status: int = 0
) -> Any:
    """The JSON report. `samples` has an array for each input."""
    if samples is not None:
        np.savez(target.with_name("samples.npz"), **samples)
        flags = (*flags, "--calibrate", target.with_name("samples.npz"))
    words = ("convert", source, "-o", target, "--quantize", mode, "--threads", 1, *flags)
    return report(*words, status=status)


def runner(path: Path) -> Callable[[Arrays], Arrays]:
    return (
        CompiledModel(path, "quick") if path.suffix == ".c" else functools.partial(run_file, path)
    )


def only_output(path: Path, inputs: Arrays) -> np.ndarray:
    (output,) = runner(path)(inputs).values()
    return output
