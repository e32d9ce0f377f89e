"""Attention as exporters spell it in ONNX, under masks that hide whole rows."""

import itertools

import numpy as np

from support.onnx_models import OnnxGraph

BATCH, HEADS, QUERIES, KEYS, DEPTH, WIDTH = 2, 6, 5, 7, 8, 4
SCALE = DEPTH**-0.5
LOWEST = float(np.finfo(np.float32).min)


def swapped(graph, x):
    return graph.Transpose(x, perm=[0, 1, 3, 2])


def split_scale(graph, q, k):
    return graph.MatMul(graph.Mul(q, SCALE**0.5), graph.Mul(swapped(graph, k), SCALE**0.5))


def divided(graph, q, k):
    return graph.Div(graph.MatMul(q, swapped(graph, k)), 1 / SCALE)


def keys_first(graph, q, k):
    return swapped(graph, graph.MatMul(k, swapped(graph, graph.Mul(SCALE, q))))


def einsum(graph, q, k):
    return graph.Einsum(k, graph.Mul(q, SCALE), equation="bhkd,bhqd->bhqk")


def guarded(graph, scores):
    weights = graph.Softmax(scores, axis=-1)
    return graph.Where(graph.IsNaN(weights), 0.0, weights)


# Each gives the weights, from the scores, a bool mask and a float mask that holds -inf.
MASKINGS = {
    "none": lambda g, s, allowed, bias: guarded(g, s),
    "lowest": lambda g, s, allowed, bias: guarded(g, g.Add(s, g.Where(allowed, 0.0, LOWEST))),
    "infinite": lambda g, s, allowed, bias: guarded(g, g.Add(g.Where(allowed, 0.0, -np.inf), s)),
    "given": lambda g, s, allowed, bias: guarded(g, g.Add(s, bias)),
    "filled": lambda g, s, allowed, bias: g.Softmax(g.Where(allowed, s, -1e9), axis=-1),
    "hidden": lambda g, s, allowed, bias: guarded(g, g.Where(g.Not(allowed), -np.inf, s)),
    "both": lambda g, s, allowed, bias: guarded(g, g.Where(allowed, g.Add(s, bias), -np.inf)),
    "cleared": lambda g, s, allowed, bias: g.Where(
        allowed, g.Softmax(g.Where(allowed, s, -1e9), axis=-1), 0.0
    ),
}


def repeated(graph, x, key_heads, width):
    wide = graph.Expand(graph.Unsqueeze(x, [2]), [1, 1, HEADS // key_heads, 1, 1])
    return graph.Reshape(wide, [BATCH, HEADS, -1, width])


def build(path, key_heads=HEADS, is_free=False):
    """One output for each masking. Returns the inputs."""
    graph = OnnxGraph()
    queries, keys = ("queries", "keys") if is_free else (QUERIES, KEYS)

    def given(*shape, value=None):
        sizes = [{"queries": QUERIES, "keys": KEYS}.get(size, size) for size in shape]
        normal = graph.random.standard_normal(sizes, np.float32)
        return graph.input(*shape, value=normal if value is None else value(normal))

    def with_blind_rows(normal):
        allowed = normal > -0.5
        allowed[0, :, 1] = allowed[1, :, 3] = False
        return allowed

    k, v = given(BATCH, key_heads, keys, DEPTH), given(BATCH, key_heads, keys, WIDTH)
    if key_heads != HEADS:
        k, v = repeated(graph, k, key_heads, DEPTH), repeated(graph, v, key_heads, WIDTH)
    allowed = given(BATCH, 1, queries, keys, value=with_blind_rows)
    bias = given(
        BATCH, HEADS, queries, keys, value=lambda n: np.where(with_blind_rows(n), n, -np.inf)
    )
    products = itertools.cycle([split_scale, divided, keys_first, einsum])
    outputs = [
        graph.MatMul(
            masking(graph, product(graph, given(BATCH, HEADS, queries, DEPTH), k), allowed, bias), v
        )
        for masking, product in zip(MASKINGS.values(), products, strict=False)
    ]
    graph.save(path, *outputs)
    return graph.feeds
