"""The STABLEHLO_ builtins: against LiteRT where it has a kernel, and otherwise against NumPy."""

import numpy as np
import pytest

from support.routes import assert_routes, operators_of
from support.runtimes import run_tflite
from support.tflite_models import TfliteGraph

X, Y = np.random.default_rng(0).uniform(0.2, 3, (2, 3, 4)).astype(np.float32)
M, N = np.int32(X * 9), np.int32(Y * 2)
ELEMENTWISE = {
    "ABS": (np.abs, X - 1),
    "ADD": (np.add, X, Y),
    "AND": (np.logical_and, X > 1, Y > 1),
    "CLAMP": (lambda low, x, high: np.clip(x, low, high), Y / 2, X, Y),
    "CONVERT": (np.float32, M),
    "COSINE": (np.cos, X),
    "DIVIDE": (lambda a, b: np.int32(a / b), -M, N + 1),
    "EXPONENTIAL": (np.exp, X),
    "FLOOR": (np.floor, X),
    "LOG": (np.log, X),
    "LOGISTIC": (lambda x: 1 / (1 + np.exp(-x)), X),
    "MAXIMUM": (np.maximum, X, Y),
    "MINIMUM": (np.minimum, X, Y),
    "MULTIPLY": (np.multiply, X, Y),
    "NEGATE": (np.negative, X),
    "OR": (np.logical_or, X > 1, Y > 1),
    "POWER": (np.power, X, Y),
    "REMAINDER": (np.fmod, -X, Y),
    "RSQRT": (lambda x: x**-0.5, X),
    "SELECT": (np.where, X > 1, X, Y),
    "SHIFT_LEFT": (np.left_shift, M, N),
    "SUBTRACT": (np.subtract, X, Y),
    "TANH": (np.tanh, X),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(name, tmp_path):
    function, *operands = ELEMENTWISE[name]
    graph, wanted = TfliteGraph(), function(*operands)
    y = graph.add(
        f"STABLEHLO_{name}", *(graph.input(value=x) for x in operands), out=str(wanted.dtype)
    )
    assert_routes(graph.save(tmp_path / "m.source", y), graph.feeds, [wanted])


def with_options(graph, name, *operands, rank=0, **options):
    result = graph.add(f"STABLEHLO_{name}", *operands, out=graph.tensor("float32", [1] * rank))
    table = f"Stablehlo{name.title().replace('_', '')}Options"
    operator = graph.subgraph.operators[-1]
    operator.builtinOptions2Type = graph.code("BuiltinOptions2", table)
    operator.builtinOptions2 = graph.make(table, **options)
    return result


def body(graph, name):
    def build(inner):
        a, b = inner.input(), inner.input()
        return inner.add(name, a, b) if name else b

    return graph.inner(build)


def gather(indices, window, dropped, indexed, vector, sizes):
    return lambda g: with_options(
        g,
        "GATHER",
        g.input(4, 5, 3),
        g.input(value=np.int32(indices)),
        offset_dims=window,
        collapsed_slice_dims=dropped,
        start_index_map=indexed,
        index_vector_dim=vector,
        slice_sizes=sizes,
        rank=np.ndim(indices) - 1 + len(window),
    )


def scatter(combine, indices, shape, window, dropped, indexed, vector):
    return lambda g: with_options(
        g,
        "SCATTER",
        g.input(4, 5, 3),
        g.input(value=np.int32(indices)),
        g.input(*shape),
        update_window_dims=window,
        inserted_window_dims=dropped,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=vector,
        update_computation_subgraph_index=body(g, combine),
    )


def pad(before, after, between):
    return lambda g: with_options(
        g,
        "PAD",
        g.input(4, 5),
        np.float32(7),
        edge_padding_low=before,
        edge_padding_high=after,
        interior_padding=between,
    )


def window(combine, first, sizes, strides, spreads, dilations, padding):
    return lambda g: with_options(
        g,
        "REDUCE_WINDOW",
        g.input(6, 7),
        np.float32(first),
        window_dimensions=sizes,
        window_strides=strides,
        base_dilations=spreads,
        window_dilations=dilations,
        padding=padding,
        body_subgraph_index=body(g, combine),
    )


WINDOWED = {
    "GATHER rows": gather([[3], [0]], [1, 2], [0], [0], 1, [1, 5, 3]),
    "GATHER patches": gather(
        [[[1, 0], [2, 3]], [[9, 1], [0, 2]]], [2, 3], [0], [1, 0], 2, [1, 2, 2]
    ),
    "GATHER across": gather([[1, 2, 0], [2, 0, 1]], [0], [1, 2], [1, 2], 0, [4, 1, 1]),
    "SCATTER rows": scatter(None, [[3], [1]], (2, 5, 3), [1, 2], [0], [0], 1),
    "SCATTER sums": scatter(
        "STABLEHLO_ADD", [[1, 0], [1, 1], [9, 0]], (3, 2, 3), [1, 2], [0], [0, 1], 1
    ),
    "SCATTER maxima": scatter(
        "STABLEHLO_MAXIMUM", [[0, 2], [4, 1]], (4, 2), [0], [1, 2], [1, 2], 1
    ),
    "PAD around": pad([1, 0], [2, 3], [0, 0]),
    "PAD between": pad([-1, 2], [1, -2], [2, 1]),
    "REDUCE_WINDOW pool": window(
        "STABLEHLO_MAXIMUM", -9, [2, 3], [2, 1], [1, 1], [1, 1], [0, 1, 1, 1]
    ),
    "REDUCE_WINDOW sums": window("STABLEHLO_ADD", 0, [3, 2], [1, 2], [2, 1], [1, 3], [2, 0, 0, 1]),
}


@pytest.mark.parametrize("name", WINDOWED)
def test_windowed(name, tmp_path):
    graph = TfliteGraph()
    source = graph.save(tmp_path / "m.source", WINDOWED[name](graph))
    assert_routes(source, graph.feeds, run_tflite(source, graph.feeds, xnnpack=False))


def test_each_is_reached():
    reached = {f"STABLEHLO_{name.split()[0]}" for name in (*ELEMENTWISE, *WINDOWED, "COMPOSITE")}
    assert reached == {name for name in operators_of("tflite") if name.startswith("STABLEHLO_")}
