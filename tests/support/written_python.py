"""Judging the Python that nnferry writes, many models in one process."""

import importlib.util
import sys
from pathlib import Path

import numpy as np

from support.corpus import SHARED, corpus, description
from support.program import PROGRAM

FRAMEWORKS = ("pytorch", "keras", "tensorflow")


def import_file(path: Path):
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def _scoreboard():
    corpus()
    board = sys.modules.get("scoreboard") or import_file(SHARED / "tools" / "scoreboard.py")
    # Every written file is called m.py, so a plain import would give the first one again.
    board.load_written_module = lambda path: import_file(path).load()
    return board


def judge(framework: str, case: str, folder: Path, fix_shapes: bool = True) -> str:
    """The scoreboard's verdict on a corpus case, without its process for each."""
    board = _scoreboard()
    trial = board.Trial(corpus(case), description(case), str(PROGRAM), folder, fix_shapes)
    return board.judge(trial, framework)


def run_written(framework: str, path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    return _scoreboard().TARGETS[framework][1](None, path, list(inputs.values()))


def call_written(framework: str, path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Call the written model directly, as its user would while editing it."""
    model = import_file(path).load()
    if framework == "pytorch":
        import torch

        results = model.requires_grad_(False)(*map(torch.from_numpy, inputs.values()))
    else:
        import tensorflow as tf

        tensors = [tf.constant(array) for array in inputs.values()]
        is_listed = framework == "keras" and len(tensors) > 1
        results = model(tensors) if is_listed else model(*tensors)
    return [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]
