"""Judging the Python that nnferry writes, many models in one process."""

import importlib.util
import sys
from pathlib import Path

import numpy as np

FRAMEWORKS = ("pytorch", "keras", "tensorflow")


def import_file(path: Path):
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def run_written(framework: str, path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Run the written model as its user would deploy it, which for Keras is as a traced graph."""
    if framework != "keras":
        return call_written(framework, path, inputs)
    arrays = list(inputs.values())
    results = import_file(path).load().predict_on_batch(arrays if len(arrays) > 1 else arrays[0])
    return [np.asarray(each) for each in as_list(results)]


def as_list(results) -> list:
    return list(results) if isinstance(results, tuple | list) else [results]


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
    return [np.asarray(each) for each in as_list(results)]
