"""Seeded random ONNX graphs that mix convolutions with everything that moves axes.

A size is a pair: its value for the first set of inputs and for the second. The two differ only in
a graph with free sizes, which must run on both.
"""

import math
import random
from pathlib import Path

import numpy as np

from support.onnx_models import OnnxGraph

KINDS = ("equal", "unequal", "free")
ONE = (1, 1)
MOST_ELEMENTS = 20_000


def product(sizes):
    return tuple(math.prod(size[side] for size in sizes) for side in (0, 1))


def is_fixed(size):
    return size[0] == size[1]


class RandomGraph:
    def __init__(self, seed, kind, steps=14):
        self.random = random.Random(f"{kind} {seed}")
        self.graph = OnnxGraph(seed)
        self.kind = kind
        self.shapes = {}
        self.used = set()
        shape = self.first_shape()
        declared = [size[0] if is_fixed(size) else f"size{i}" for i, size in enumerate(shape)]
        numbers = np.random.default_rng(seed)
        sides = (0, 1) if kind == "free" else (0,)
        self.feeds = [
            {"x": numbers.standard_normal([size[side] for size in shape], np.float32)}
            for side in sides
        ]
        self.shapes[self.graph.input(*declared, value=self.feeds[0]["x"])] = shape
        while len(self.shapes) <= steps:
            self.step()
        self.outputs = [name for name in self.shapes if name not in self.used]

    def save(self, path: Path) -> Path:
        return self.graph.save(path, *self.outputs)

    def first_shape(self):
        rank = self.random.choice([3, 4, 4, 4, 4, 5])
        if self.kind == "equal":
            return [self.random.choice([ONE, (4, 4)])] + [(4, 4)] * (rank - 1)
        sizes = [self.random.choice([1, 2]), *self.random.sample([3, 4, 5, 6, 8], rank - 1)]
        is_free = [
            self.kind == "free" and i != 1 and self.random.random() < 0.6 for i in range(rank)
        ]
        return [(n + free, n + 3 * free) for n, free in zip(sizes, is_free, strict=True)]

    def step(self):
        x = self.random.choice(list(self.shapes)[-3:])
        makers = [self.convolve] * 4 + [self.transpose] * 3 + [self.reshape, self.broadcast] * 2
        makers += [self.concatenate, self.slice, self.reduce, self.activate, self.pool, self.pad]
        makers += [
            self.normalize,
            self.multiply,
            self.split,
            self.resize,
            self.gather,
            self.residual,
        ]
        if self.random.choice(makers)(x, list(self.shapes[x])):
            self.used.add(x)

    def made(self, name, shape):
        self.shapes[name] = list(shape)
        return True

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def has_room(self, shape, factor):
        return max(product(shape)) * factor <= MOST_ELEMENTS

    def window(self, shape):
        """Attributes of a window that fits, and the spatial sizes that it gives."""
        kernel = [self.random.randint(1, min(3, *size)) for size in shape[2:]]
        strides = [self.random.choice([1, 1, 2]) for _ in kernel]
        pads = [self.random.randrange(k) for k in kernel * 2]
        sizes = [
            tuple((n + pads[i] + pads[i + len(kernel)] - kernel[i]) // strides[i] + 1 for n in size)
            for i, size in enumerate(shape[2:])
        ]
        # A free size that comes out the same for both inputs would pass for a fixed one.
        if any(
            is_fixed(new) and not is_fixed(old) for new, old in zip(sizes, shape[2:], strict=True)
        ):
            return None, None
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}, sizes

    def convolve(self, x, shape):
        if not 3 <= len(shape) <= 5 or not is_fixed(shape[1]) or not self.has_room(shape, 4):
            return False
        attributes, sizes = self.window(shape)
        if not attributes:
            return False
        channels = shape[1][0]
        groups = self.random.choice([g for g in (1, 1, 2, channels) if channels % g == 0])
        keeps = self.kind == "equal" or self.random.random() < 0.4
        count = channels if keeps else groups * self.random.randint(1, 3 if groups > 1 else 7)
        weights = self.graph.weight(count, channels // groups, *attributes["kernel_shape"])
        bias = self.graph.weight(count) if self.random.random() < 0.7 else None
        y = self.graph.Conv(x, weights, *filter(None, [bias]), group=groups, **attributes)
        return self.made(y, [shape[0], (count, count), *sizes])

    def pool(self, x, shape):
        attributes, sizes = self.window(shape) if 3 <= len(shape) <= 5 else (None, None)
        if not attributes:
            return False
        if self.random.random() < 0.5:
            return self.made(self.graph.MaxPool(x, **attributes), shape[:2] + sizes)
        y = self.graph.AveragePool(x, count_include_pad=self.random.randrange(2), **attributes)
        return self.made(y, shape[:2] + sizes)

    def transpose(self, x, shape):
        rank = len(shape)
        usual = [[0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]] if rank > 2 else []
        order = self.random.choice([*usual, self.random.sample(range(rank), rank)])
        return self.made(self.graph.Transpose(x, perm=order), [shape[i] for i in order])

    def reshape(self, x, shape):
        """Merges two axes, splits one or adds one of size 1, by a shape computed from x's."""
        axis, choice = self.axis(shape), self.random.random()
        factors = [f for f in (2, 3, 4) if is_fixed(shape[axis]) and shape[axis][0] % f == 0]
        end = axis + 1
        if choice < 0.45 and end < len(shape):
            end += 1
            middle, sizes = [-1], [product(shape[axis:end])]
        elif choice < 0.85 and factors and len(shape) < 7:
            factor = self.random.choice(factors)
            middle = [factor, shape[axis][0] // factor]
            sizes = [(n, n) for n in middle]
        elif len(shape) < 7:
            middle, sizes = [1, -1], [ONE, shape[axis]]
        else:
            return False
        parts = [self.graph.Shape(x, end=axis), middle, self.graph.Shape(x, start=end)]
        y = self.graph.Reshape(x, self.graph.Concat(*parts, axis=0))
        return self.made(y, shape[:axis] + sizes + shape[end:])

    def partner(self, fits):
        name = self.random.choice([name for name, shape in self.shapes.items() if fits(shape)])
        self.used.add(name)
        return name

    def combine(self, a, b):
        operator = self.random.choice(["Add", "Add", "Mul", "Sub", "Max"])
        return self.graph.add(operator, *self.random.sample([a, b], 2))

    def residual(self, x, shape):
        def fits(other):
            pairs = zip(reversed(other), reversed(shape), strict=False)
            return len(other) <= len(shape) and all(a in (b, ONE) for a, b in pairs)

        return self.made(self.combine(x, self.partner(fits)), shape)

    def broadcast(self, x, shape):
        if self.random.random() < 0.4:
            axes = self.random.sample(range(len(shape)), self.random.randint(1, len(shape)))
            return self.made(self.combine(x, self.graph.ReduceMax(x, axes)), shape)
        own = [
            n if n == m and self.random.random() < 0.4 else 1 for n, m in shape[self.axis(shape) :]
        ]
        return self.made(self.combine(x, self.graph.weight(*own, positive=True)), shape)

    def concatenate(self, x, shape):
        axis = self.axis(shape)
        if not self.has_room(shape, 3):
            return False
        rest = shape[:axis] + shape[axis + 1 :]
        other = self.partner(lambda s: len(s) == len(shape) and s[:axis] + s[axis + 1 :] == rest)
        shape[axis] = tuple(map(sum, zip(shape[axis], self.shapes[other][axis], strict=True)))
        return self.made(self.graph.Concat(x, other, axis=axis), shape)

    def slice(self, x, shape):
        axis = self.axis(shape)
        start, end, step = self.random.choice(
            [(1, 2**31, 1), (0, -1, 1), (0, 2**31, 2), (-1, -(2**31), -1)]
        )
        size = tuple(len(range(n)[start:end:step]) for n in shape[axis])
        if not min(size) or is_fixed(size) != is_fixed(shape[axis]):
            return False
        shape[axis] = size
        return self.made(self.graph.Slice(x, [start], [end], [axis], [step]), shape)

    def split(self, x, shape):
        axis = self.axis(shape)
        if not is_fixed(shape[axis]) or shape[axis] == ONE:
            return False
        first = self.random.randrange(1, shape[axis][0])
        sizes = [first, shape[axis][0] - first]
        for part, n in zip(self.graph.Split(x, sizes, axis=axis, outputs=2), sizes, strict=True):
            self.made(part, [*shape[:axis], (n, n), *shape[axis + 1 :]])
        return True

    def gather(self, x, shape):
        axis = self.axis(shape)
        indices = [self.random.randrange(min(shape[axis])) for _ in range(3)]
        drops = len(shape) > 2 and self.random.random() < 0.5
        shape[axis : axis + 1] = [] if drops else [(3, 3)]
        if not self.has_room(shape, 1):
            return False
        return self.made(self.graph.Gather(x, indices[0] if drops else indices, axis=axis), shape)

    def reduce(self, x, shape):
        if len(shape) < 3:
            return False
        axes = self.random.sample(range(len(shape)), self.random.randint(1, len(shape) - 2))
        keeps = self.random.randrange(2)
        operator = self.random.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"])
        shape = [
            ONE if i in axes else size for i, size in enumerate(shape) if keeps or i not in axes
        ]
        return self.made(self.graph.add(operator, x, axes, keepdims=keeps), shape)

    def activate(self, x, shape):
        operator = self.random.choice(
            ["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSwish", "Softmax"]
        )
        attributes = {"axis": self.axis(shape)} if operator == "Softmax" else {}
        return self.made(self.graph.add(operator, x, **attributes), shape)

    def pad(self, x, shape):
        mode = self.random.choice(["constant", "constant", "reflect", "edge"])
        pads = [int(min(size) > 1 and self.random.random() < 0.3) for size in shape * 2]
        shape = [
            tuple(n + pads[i] + pads[i + len(shape)] for n in size) for i, size in enumerate(shape)
        ]
        return self.has_room(shape, 1) and self.made(self.graph.Pad(x, pads, mode=mode), shape)

    def normalize(self, x, shape):
        if len(shape) < 2 or not is_fixed(shape[1]):
            return False
        vectors = [self.graph.weight(shape[1][0], positive=True) for _ in range(4)]
        return self.made(self.graph.BatchNormalization(x, *vectors), shape)

    def multiply(self, x, shape):
        if not is_fixed(shape[-1]) or not self.has_room(shape, 5):
            return False
        count = shape[-1][0] if self.kind == "equal" and shape[-1][0] < 50 else 5
        y = self.graph.MatMul(x, self.graph.weight(shape[-1][0], count))
        return self.made(y, [*shape[:-1], (count, count)])

    def resize(self, x, shape):
        if len(shape) != 4 or not self.has_room(shape, 4):
            return False
        y = self.graph.Resize(
            x, None, [1.0, 1.0, 2.0, 2.0], mode=self.random.choice(["nearest", "linear"])
        )
        return self.made(y, shape[:2] + [(2 * n, 2 * m) for n, m in shape[2:]])
