"""Seeded models that remember: chains of blocks that each take and give [1, steps, channels]."""

from pathlib import Path

import numpy as np

from support.onnx_models import OnnxGraph
from support.tflite_models import RELU, TANH, VALID, TfliteGraph

CALLS = 40  # several times as many as any window holds


class Chain:
    """`x` is the latest value. A subclass lists its BLOCKS, which are its methods."""

    BLOCKS: tuple[str, ...]

    def __init__(self, graph, seed: int) -> None:
        self.graph, self.random = graph, np.random.default_rng(seed)
        self.steps, self.channels = self.between(1, 3), self.between(2, 9)
        self.x = graph.input(1, self.steps, self.channels)
        self.calls = {"x": self.normal(CALLS, 1, self.steps, self.channels)}
        self.taps, self.flags = [], []
        # The first block goes by the seed, so that few seeds reach all of them.
        others = self.random.choice(self.BLOCKS, self.between(1, 3))
        for block in [self.BLOCKS[seed % len(self.BLOCKS)], *others]:
            getattr(self, block)()

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high, endpoint=True))

    def normal(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal(shape, np.float32)

    def sometimes(self) -> bool:
        return self.random.random() < 0.35

    def save(self, folder: Path) -> Path:
        return self.graph.save(folder / self.FILE, self.x, *self.taps)


class TfliteChain(Chain):
    """Its state is in resource variables and in the variable tensors of fused layers."""

    FILE = "source.tflite"
    BLOCKS = ("window", "lstm", "rnn", "svdf", "average", "cache", "delays", "counter")

    def __init__(self, seed: int) -> None:
        super().__init__(TfliteGraph(seed), seed)

    def resource(self, *shape: int, initial=None):
        if initial is None:
            initial = self.normal(*shape) * np.float32(self.sometimes())
        return self.graph.resource(f"v{len(self.graph.subgraph.tensors)}", initial)

    def dense(self, x, inputs: int):
        self.channels = self.between(2, 9)
        weights = self.graph.weight(self.channels, inputs)
        return self.graph.FULLY_CONNECTED(x, weights, None, keep_num_dims=True)

    def window(self) -> None:
        g, size, dilation = self.graph, self.between(2, 4), self.between(1, 3)
        past, channels = (size - 1) * dilation, self.channels
        memory = self.resource(1, past, 1, channels)
        now = g.RESHAPE(self.x, [1, self.steps, 1, channels])
        both = g.CONCATENATION(g.read(memory), now, axis=1)
        kept = g.SLICE(both, [0, self.steps, 0, 0], [1, past, 1, channels])
        g.assign(memory, kept)
        options = {"padding": VALID, "stride_h": 1, "stride_w": 1, "dilation_h_factor": dilation}
        if self.sometimes():
            weights = g.weight(1, size, 1, channels)
            y = g.DEPTHWISE_CONV_2D(
                both, weights, g.weight(channels), depth_multiplier=1, **options
            )
        else:
            self.channels = self.between(2, 9)
            weights = g.weight(self.channels, size, 1, channels)
            y = g.CONV_2D(both, weights, g.weight(self.channels), **options)
        self.taps += [kept] * self.sometimes()
        self.x = g.RESHAPE(g.TANH(y), [1, self.steps, self.channels])

    def lstm(self) -> None:
        g, units = self.graph, self.between(2, 9)
        weights = [g.weight(units, width) for width in (self.channels, units) for _ in range(4)]
        biases = [g.weight(units) for _ in range(4)]
        states = g.variable(1, units), g.variable(1, units)
        self.x = g.UNIDIRECTIONAL_SEQUENCE_LSTM(
            *(self.x, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4),
            fused_activation_function=TANH,
            cell_clip=float(self.sometimes()),
        )
        self.channels = units

    def rnn(self) -> None:
        g, units = self.graph, self.between(2, 9)
        recurrent = g.constant(self.normal(units, units) / np.float32(2 * units))
        self.x = g.UNIDIRECTIONAL_SEQUENCE_RNN(
            *(self.x, g.weight(units, self.channels), recurrent, g.weight(units)),
            g.variable(1, units),
            fused_activation_function=TANH,
        )
        self.channels = units

    def svdf(self) -> None:
        g, width = self.graph, self.steps * self.channels
        rank, memory = self.between(1, 2), self.between(2, 6)
        y = g.SVDF(
            g.RESHAPE(self.x, [1, width]),
            *(g.weight(rank * width, width), g.weight(rank * width, memory), g.weight(width)),
            g.variable(1, rank * width * memory),
            rank=rank,
            fused_activation_function=RELU * self.sometimes(),
        )
        self.x = g.ADD(g.RESHAPE(y, [1, self.steps, self.channels]), self.x)

    def average(self) -> None:
        """It reads the variable again after the assignment."""
        g, memory = self.graph, self.resource(1, self.steps, self.channels)
        before = g.read(memory)
        g.assign(memory, g.ADD(g.MUL(before, 0.75), g.MUL(self.x, 0.25)))
        self.x = g.ADD(g.SUB(self.x, g.read(memory)), g.TANH(before))

    def cache(self) -> None:
        g, length = self.graph, self.steps * self.between(2, 4)
        memory = self.resource(1, length, self.channels)
        place = self.resource(initial=np.int32([0, 0, 0]))
        start = g.read(place)
        rows = g.DYNAMIC_UPDATE_SLICE(g.read(memory), self.x, start)
        g.assign(memory, rows)
        g.assign(place, g.FLOOR_MOD(g.ADD(start, [0, self.steps, 0]), [1, length, 1]))
        self.x = g.BATCH_MATMUL(g.weight(1, self.steps, length), rows)

    def delays(self) -> None:
        """One piece takes over what another has held."""
        g, shape = self.graph, (1, self.steps, self.channels)
        first, second = self.resource(*shape), self.resource(*shape)
        old, older = g.read(first), g.read(second)
        g.assign(first, self.x)
        g.assign(second, old)
        self.taps += [older] * self.sometimes()
        self.x = self.dense(g.CONCATENATION(self.x, older, axis=2), 2 * self.channels)

    def counter(self) -> None:
        g, count = self.graph, self.resource(initial=np.int32([self.between(-5000, 5000)]))
        now = g.ADD(g.read(count), [self.between(1, 99999)])
        g.assign(count, now)
        self.taps.append(now)
        self.x = g.ADD(self.x, g.CAST(g.FLOOR_MOD(now, [3]), out="float32"))


class OnnxChain(Chain):
    """Its state is passed in and out, and `flags` say how it is carried."""

    FILE = "source.onnx"
    BLOCKS = ("window", "picture", "gru", "lstm", "cache", "peak")

    def __init__(self, seed: int) -> None:
        self.pairs: dict[str, str] = {}
        super().__init__(OnnxGraph(seed), seed)
        self.flags = [word for pair in self.pairs.items() for word in ("--carry", "=".join(pair))]

    def save(self, folder: Path) -> Path:
        return self.graph.save(folder / self.FILE, self.x, *self.taps, *self.pairs.values())

    def state(self, *shape: int, dtype=np.float32) -> str:
        return self.graph.input(value=np.zeros(shape, dtype))

    def shifted(self, now: str, *shape: int, axis: int) -> str:
        """The past, whose shape is given, and `now` behind it."""
        g, past = self.graph, self.state(*shape)
        both = g.Concat(past, now, axis=axis)
        self.pairs[past] = g.Slice(both, [-shape[axis]], [2**31], [axis])
        return both

    def window(self) -> None:
        g, size, dilation = self.graph, self.between(2, 4), self.between(1, 4)
        now = g.Transpose(self.x, perm=[0, 2, 1])
        both = self.shifted(now, 1, self.channels, (size - 1) * dilation, axis=2)
        groups = self.channels if self.sometimes() else 1
        weights = g.weight(self.channels, self.channels // groups, size)
        y = g.Add(g.Tanh(g.Conv(both, weights, dilations=[dilation], group=groups)), now)
        self.x = g.Transpose(y, perm=[0, 2, 1])

    def picture(self) -> None:
        """Time is the height, and the channels are frequencies."""
        g, depth = self.graph, self.between(2, 5)
        now = g.Conv(g.Unsqueeze(self.x, [1]), g.weight(depth, 1, 1, 1))
        both = self.shifted(now, 1, depth, 2, self.channels, axis=2)
        self.x = g.Squeeze(g.Conv(both, g.weight(1, depth, 3, 3), pads=[0, 1, 0, 1]), [1])

    def recurrent(self, operator: str, gates: int, count: int, **attributes) -> None:
        g, units = self.graph, self.between(2, 9)
        states = [self.state(1, 1, units) for _ in range(count)]
        shapes = (gates * units, self.channels), (gates * units, units), (2 * gates * units,)
        weights = [g.constant(self.normal(1, *shape) / np.float32(3)) for shape in shapes]
        x = g.Transpose(self.x, perm=[1, 0, 2])
        y, *lasts = g.add(
            operator, x, *weights, None, *states, outputs=1 + count, hidden_size=units, **attributes
        )
        self.pairs.update(zip(states, lasts, strict=True))
        self.x, self.channels = g.Reshape(y, [1, self.steps, units]), units

    def gru(self) -> None:
        self.recurrent("GRU", 3, 1, linear_before_reset=self.between(0, 1))

    def lstm(self) -> None:
        self.recurrent("LSTM", 4, 2)

    def cache(self) -> None:
        """Attention over a ring, as exporters write it."""
        g, length = self.graph, self.steps + self.between(1, 6)
        rows, place = self.state(1, length, self.channels), self.state(1, dtype=np.int32)
        places = g.Mod(g.Add(place, np.arange(self.steps, dtype=np.int32)), np.int32(length))
        indices = g.Unsqueeze(g.Cast(places, to=7), [1])
        old, new = (g.Transpose(each, perm=[1, 0, 2]) for each in (rows, self.x))
        written = g.Transpose(g.ScatterND(old, indices, new), perm=[1, 0, 2])
        self.pairs |= {rows: written, place: g.Add(place, np.int32(self.steps))}
        scores = g.MatMul(self.x, g.Transpose(written, perm=[0, 2, 1]))
        self.x = g.MatMul(g.Softmax(scores), written)

    def peak(self) -> None:
        """A scalar, and a truth."""
        g, peak, flip = self.graph, self.state(), self.state(1, dtype=bool)
        highest = g.Max(g.Mul(peak, 0.9), g.ReduceMax(g.Abs(self.x), keepdims=0))
        self.pairs |= {peak: highest, flip: g.Not(flip)}
        self.x = g.Div(g.Where(flip, self.x, g.Neg(self.x)), g.Add(highest, 0.5))
