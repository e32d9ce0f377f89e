"""Building TensorFlow graphs with many cases each, and holding nnferry against TensorFlow."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import tensorflow as tf

from support.measure import assert_close
from support.program import convert, run_nnferry
from support.runtimes import run_file

v1 = tf.compat.v1
TARGETS = ("run", "onnx", "tflite")
Arrays = dict[str, np.ndarray]


def session(graph: Any = None) -> Any:
    """Without graph rewrites, so that each operator's own kernel gives the reference."""
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.place_pruned_graph = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return v1.Session(graph=graph, config=config)


@contextlib.contextmanager
def dataflow_control() -> Iterator[None]:
    """Conditionals, loops and arrays as TensorFlow 1 made them."""
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


class Cases:
    """One graph whose outputs are the cases."""

    def __init__(self) -> None:
        self.graph = tf.Graph()
        self.random = np.random.default_rng(7)
        self.feeds: Arrays = {}
        self.outputs: dict[str, tuple[str, ...]] = {}
        self.references: dict[str, Any] = {}

    def numbers(self, *shape: int, low: float = -2, high: float = 2) -> np.ndarray:
        return self.random.uniform(low, high, shape).astype(np.float32)

    def weights(self, *shape: int) -> Any:
        return tf.constant(self.numbers(*shape, low=-0.7, high=0.7))

    def feed(self, array: Any, dtype: Any = None, free: tuple[int, ...] = ()) -> Any:
        array = np.asarray(array, dtype)
        shape = [None if axis in free else size for axis, size in enumerate(array.shape)]
        placeholder = v1.placeholder(array.dtype, shape, f"x{len(self.feeds)}")
        self.feeds[placeholder.op.name] = array
        return placeholder

    def floats(
        self, *shape: int, low: float = -2, high: float = 2, free: tuple[int, ...] = ()
    ) -> Any:
        return self.feed(self.numbers(*shape, low=low, high=high), free=free)

    def integers(self, *shape: int, low: int = -9, high: int = 9) -> Any:
        return self.feed(self.random.integers(low, high, shape), np.int32)

    def check(self, *results: Any, without: str = "", like: Any = None) -> None:
        """`without` lists targets that have no such thing. `like` gives the reference, for what
        TensorFlow computes only on a GPU."""
        for result in tf.nest.flatten(results):
            name = tf.identity(result, f"y{len(self.outputs)}_{result.op.type}").op.name
            self.outputs[name] = tuple(target for target in TARGETS if target not in without)
            self.references[name] = result if like is None else like

    @functools.cached_property
    def wanted(self) -> Arrays:
        with session(self.graph) as running:
            feeds = {f"{name}:0": array for name, array in self.feeds.items()}
            return running.run(self.references, feeds)

    def graph_def(self, target: str = "run") -> Any:
        names = [name for name, targets in self.outputs.items() if target in targets]
        return v1.graph_util.extract_sub_graph(self.graph.as_graph_def(), names)

    def assert_right(self, target: str, folder: Path, *flags: object) -> Path:
        """Returns the file that ran."""
        graph_def = self.graph_def(target)
        path = folder / "model.pb"
        path.write_bytes(graph_def.SerializeToString())
        inputs = {n.name: self.feeds[n.name] for n in graph_def.node if n.op == "Placeholder"}
        wanted = {name: self.wanted[name] for name, to in self.outputs.items() if target in to}
        return assert_computes(path, inputs, wanted, target, *flags, *output_flags(*wanted))


def output_flags(*names: str) -> list[str]:
    return [word for name in names for word in ("--output", name)]


def assert_computes(
    model: Path, inputs: Arrays, wanted: Arrays, target: str = "run", *flags: object
) -> Path:
    """Names every output that is wrong. Returns the file that ran."""
    if target == "run":
        got = run_nnferry(model, inputs, *flags)
    else:
        data = model.with_name("inputs.npz")  # Made-up indices could name a place twice.
        np.savez(data, **inputs)
        model = convert(model, model.with_name(f"converted.{target}"), "--data", data, *flags)
        got = run_file(model, inputs)
    assert list(got) == list(wanted)
    faults = []
    for name, array in wanted.items():
        try:
            assert_close(got[name], np.asarray(array), name=name)
        except AssertionError as fault:
            faults.append(" ".join(str(fault).split())[:200])
    assert not faults, "\n".join(faults)
    return model


def family(build: Callable[[Cases], None]) -> Callable[[], Cases]:
    """Makes a function that adds cases into one that gives their graph, built once."""

    @functools.cache
    def built() -> Cases:
        cases = Cases()
        with cases.graph.as_default():
            build(cases)
        return cases

    built.__name__ = build.__name__
    return built


def operators_in(graph_def: Any) -> set[str]:
    """Those of the graph and of the functions that it leads to."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    nodes, found = list(graph_def.node), set()
    for node in nodes:
        found.add(node.op)
        for value in node.attr.values():
            for callee in (value.func, *value.list.func):
                if callee.name in functions:
                    nodes += functions.pop(callee.name).node_def
    return found
