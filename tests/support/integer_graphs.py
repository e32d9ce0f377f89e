"""TFLite models of quantized bytes, for which LiteRT's reference kernels say every bit."""

import numpy as np

from support.tflite_models import Kind, TfliteGraph

SAME, VALID, RELU, RELU6 = 0, 1, 1, 3


class IntegerGraph(TfliteGraph):
    """Chooses scales so that results use their whole range, and now and then pass it."""

    def __init__(self, seed=0, element="int8"):
        super().__init__(seed)
        self.element = element

    def form(self, scale=0.05, zero=None):
        zero = int(self.random.integers(-100, 100)) if zero is None else zero
        scale *= self.random.uniform(0.8, 1.25)
        return Kind(self.element, scale, zero + 128 * (self.element == "uint8"))

    def image(self, *shape):
        return self.input(*shape, kind=self.form())

    def parameters(self, x, shape, axis, dead=None):
        """Weights and a bias. The weights at the index `dead` are zero."""
        outputs, depth = shape[axis], np.prod(shape) // shape[axis]
        is_signed = self.element == "int8"
        scales = self.random.uniform(0.5, 1.5, outputs if is_signed else 1) / 90 / np.sqrt(depth)
        kind = Kind(self.element, scales, 0 if is_signed else 121, axis)
        weights = self.numbers(shape, kind)
        if dead is not None:
            weights[dead] = kind.zero_point
        bias = self.random.integers(-3000, 3000, outputs, np.int32)
        unit = np.float32(scales) * np.float32(x.kind.scale)
        return self.constant(weights, kind), self.constant(bias, Kind("int32", unit))

    def conv(self, x, inputs, outputs, size=1, stride=1, groups=1, dead=None, **options):
        """It is depthwise if `outputs` is None. By default a ReLU follows."""
        options = {"padding": SAME, "stride_h": stride, "stride_w": stride} | options
        activation = options.setdefault("fused_activation_function", RELU)
        out = self.form(0.03, -128 if activation == RELU else None)
        if outputs is None:
            operands = self.parameters(x, (1, size, size, inputs), 3)
            return self.DEPTHWISE_CONV_2D(x, *operands, out=out, depth_multiplier=1, **options)
        operands = self.parameters(x, (outputs, size, size, inputs // groups), 0, dead)
        return self.CONV_2D(x, *operands, out=out, **options)

    def dense(self, x, inputs, outputs):
        operands = self.parameters(x, (outputs, inputs), 0)
        return self.FULLY_CONNECTED(x, *operands, out=self.form(0.06, 9))

    def block(self, x, inputs, outputs, stride=1):
        """MobileNetV2's."""
        y = self.conv(self.conv(x, inputs, 6 * inputs), 6 * inputs, None, 3, stride)
        y = self.conv(y, 6 * inputs, outputs, fused_activation_function=0)
        return self.ADD(x, y, out=self.form()) if (inputs, stride) == (outputs, 1) else y

    def probabilities(self, x):
        out = Kind(self.element, 1 / 256, -128 * (self.element == "int8"))
        return self.SOFTMAX(x, beta=0.4, out=out)


def layers(graph):
    """Every integer kernel, at sizes that fit no vector."""
    for inputs, outputs, size, stride, activation in [
        (3, 19, 3, 2, RELU),
        (24, 70, 1, 1, 0),
        (13, 5, 3, 1, RELU6),
        (1, 8, 5, 2, 0),
        (37, None, 3, 1, RELU),
        (16, None, 3, 2, 0),
        (70, None, 5, 1, RELU6),
        (3, None, 3, 1, 0),
    ]:
        x = graph.image(1, 7, 11, inputs)
        yield graph.conv(x, inputs, outputs, size, stride, fused_activation_function=activation)
    x = graph.image(2, 6, 7, 8)
    yield graph.conv(x, 8, 6, 3, padding=VALID, dilation_h_factor=2, dilation_w_factor=2)
    yield graph.conv(x, 8, 6, 3, groups=2)
    yield graph.block(x, 8, 8)
    weights, bias = graph.parameters(x, (5, 2, 3, 8), 0)  # some of whose phases have no taps
    stride = {"stride_h": 3, "stride_w": 2, "padding": VALID}
    yield graph.TRANSPOSE_CONV(np.int32([2, 17, 15, 5]), weights, x, bias, out=x.kind, **stride)
    other = graph.conv(x, 8, 8)
    yield from (graph.SUB(x, other, out=graph.form()), graph.MUL(x, other, out=graph.form(0.2)))
    window = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 1, "padding": SAME}
    yield from (graph.AVERAGE_POOL_2D(x, **window), graph.MAX_POOL_2D(x, **window))
    yield graph.MEAN(x, np.int32([1, 2]), out=graph.form(0.06, 0))
    yield graph.HARD_SWISH(graph.conv(x, 8, 21, fused_activation_function=0), out=graph.form())
    yield graph.dense(graph.image(3, 600), 600, 33)
    yield graph.probabilities(graph.dense(graph.image(1, 45), 45, 11))


def mobile_network(graph, size, blocks):
    """`blocks` has the channels and the stride of each."""
    y, channels = graph.conv(graph.image(1, size, size, 3), 3, 8, 3, 2), 8
    for outputs, stride in blocks:
        y, channels = graph.block(y, channels, outputs, stride), outputs
    mean = graph.MEAN(y, np.int32([1, 2]), out=graph.form(0.02, 0))
    return y, graph.probabilities(graph.dense(mean, channels, 10))
