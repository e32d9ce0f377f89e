"""ncnn as a judge. Its arrays have no batch axis."""

import functools
import pickle
import subprocess
from pathlib import Path

import numpy as np

from support.environments import python_of
from support.runtimes import Arrays


@functools.cache
def judge() -> subprocess.Popen:
    command = [python_of("ncnn"), Path(__file__).with_name("ncnn_runner.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def without_batch(array: np.ndarray) -> np.ndarray:
    return array[0] if array.ndim > 1 and len(array) == 1 else np.atleast_1d(array)


def run_ncnn(path: Path, inputs: Arrays, is_exact: bool = True) -> Arrays:
    """All that ncnn takes for outputs, in its order. `is_exact` turns its use of float16 off."""
    pickle.dump((str(path), inputs, is_exact), judge().stdin)
    judge().stdin.flush()
    answer = pickle.load(judge().stdout)
    assert not isinstance(answer, str), answer
    return answer


def run_like(
    path: Path, inputs: Arrays, wanted: Arrays, is_exact: bool = True, is_free: bool = False
) -> Arrays:
    """A converted model with its source's shapes, which only a batch of 1 may tell from ncnn's.

    Where sizes are free, an output's first may happen to be 1, and is then no batch.
    """
    got = run_ncnn(path, {name: without_batch(x) for name, x in inputs.items()}, is_exact)
    assert list(got) == list(wanted), f"the outputs are {list(got)}"
    for name, like in wanted.items():
        shapes = [without_batch(like).shape] + [like.shape] * is_free
        assert got[name].shape in shapes, f"{name} has the shape {got[name].shape}"
    return {name: got[name].reshape(like.shape) for name, like in wanted.items()}


def layer_types(path: Path) -> list[str]:
    """Without the Inputs."""
    types = [line.split()[0] for line in path.read_text().splitlines()[2:]]
    return [kind for kind in types if kind != "Input"]
