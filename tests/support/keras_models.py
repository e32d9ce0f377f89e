"""Keras models with random weights, built by Keras 3 or by tf-keras, and what they compute."""

import functools
import importlib
import os
import re
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import run_file

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

PACKAGES = ("keras", "tf_keras")
BATCH = 3
POSITIVE = ("variance", "gamma")


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


class Sketch:
    """What a function that describes a model gets: the package, and inputs with their data."""

    def __init__(self, package):
        self.keras = importlib.import_module(package)
        self.layers = self.keras.layers
        self.is_keras3 = package == "keras"
        self.random = np.random.default_rng(7)
        self.inputs, self.data = [], {}

    def input(self, *shape, data=None, free=()):
        if data is None:
            data = self.random.normal(size=(BATCH, *shape)).astype(np.float32)
        name = f"in{len(self.inputs)}"
        declared = [None if axis in free else size for axis, size in enumerate(data.shape)]
        self.inputs.append(self.keras.Input(declared[1:], dtype=data.dtype.name, name=name))
        self.data[name] = data
        return self.inputs[-1]

    def tokens(self, *rows):
        return self.input(data=np.array(rows, np.int32))

    def constant(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)


def randomize(model, random):
    """Keras starts biases at zero and scales at one, which would hide a mix-up of them."""
    for weight in model.weights:
        shape = tuple(weight.shape)
        if any(word in weight.name for word in POSITIVE):
            weight.assign(random.uniform(0.5, 1.5, shape).astype(np.float32))
        elif "float" in str(weight.dtype):
            spread = min(0.5, 1.5 / np.sqrt(np.prod(shape[:-1])))
            weight.assign(random.normal(0, spread, shape).astype(np.float32))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()


def flat(structure):
    if isinstance(structure, list | tuple):
        return [leaf for item in structure for leaf in flat(item)]
    return [structure]


@dataclass
class Built:
    model: object
    inputs: dict
    outputs: list
    stem: Path

    def saved(self, ending: str) -> Path:
        path = self.stem.with_suffix(ending)
        if not path.exists():
            with warnings.catch_warnings(action="ignore"):
                self.model.save(path)
        return path

    def check(self, results):
        """Compare every output, so that one failure lists all layers that differ."""
        faults = []
        for (name, got), wanted in zip(results.items(), self.outputs, strict=True):
            try:
                assert_close(got, wanted, name=name)
            except AssertionError as fault:
                faults.append(" ".join(str(fault).split())[:150])
        assert not faults, "\n".join(faults)

    def check_run(self, path, *flags):
        results = run_nnferry(path, self.inputs, *flags)
        self.check(results)
        return results

    def check_conversion(self, source, target, *flags):
        self.check(run_file(convert(source, target, *flags), self.inputs))

    @property
    def shape_flags(self):
        shapes = [f"{name}={','.join(map(str, x.shape))}" for name, x in self.inputs.items()]
        return [word for shape in shapes for word in ("--shape", shape)]


def finish(model, inputs, name, compiled=False):
    """Run a model that has its weights."""
    import tensorflow as tf

    arrays = list(inputs.values())
    call = tf.function(model, jit_compile=True, autograph=False) if compiled else model
    outputs = call(arrays if len(arrays) > 1 else arrays[0], training=False)
    return Built(model, inputs, [np.asarray(y) for y in flat(outputs)], Path(scratch().name, name))


@functools.cache
def built(describe, package):
    """The model whose outputs `describe` yields."""
    sketch = Sketch(package)
    sketch.keras.backend.clear_session()
    with warnings.catch_warnings(action="ignore"):
        outputs = flat(list(describe(sketch)))
        inputs = sketch.inputs if len(sketch.inputs) > 1 else sketch.inputs[0]
        model = sketch.keras.Model(inputs, outputs)
        randomize(model, sketch.random)
        name = f"{describe.__name__}_{package}"
        return finish(model, sketch.data, name, hasattr(describe, "needs_compiler"))


def rows_used(description):
    """The names that the reader's tables have for the layers in a model's JSON."""
    found, pending = set(), [description]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
            if isinstance(config := item.get("config"), dict) and "class_name" in item:
                prefix = r"^(compat\.v1\.)?(math\.|nn\.|linalg\.|__operators__\.)?"
                if "function" in config:
                    found.add("tf." + re.sub(prefix, "", config["function"]))
                else:
                    found.add("ops." * (".ops" in (item.get("module") or "")) + item["class_name"])
    return found
