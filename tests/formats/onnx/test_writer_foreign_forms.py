"""Nodes that no ONNX model gives. ONNX Runtime runs the result, and the interpreter the source."""

import re

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

from support.program import convert
from support.runtimes import assert_converts, onnx_operators

RECURRENT = "x[3, 5, 4] w[2, 24, 4] r[2, 24, 6] b[2, 24]"
FORMS = [
    (RECURRENT, "y, _, _ = Lstm(x, w, r, b, direction=both, batch_first=true)"),
    (RECURRENT, "y, _, _ = Lstm(x, w, r, _, b, direction=both, high=0.3)"),
    ("x[5, 3, 4] w[1, 6, 4] r[1, 6, 6]", "y, _ = Rnn(x, w, r, activation=identity)"),
    ("x[2, 5, 3, 4] s[5, 1, 1]", "y = LayerNorm(x, s, s, axes=[1], epsilon=0.01)"),
    ("x[2, 5, 3, 4] s[5, 1, 1]", "y = LayerNorm(x, s, axes=[2, 3], epsilon=0.01)"),
    ("x[2, 5, 3, 4] s[4]", "y = RmsNorm(x, s, axes=[2, 3], epsilon=0.01)"),
    ("x[2, 3, 5, 4]", "y = GroupNorm(x, groups=2, epsilon=0.01, channels_last=true)"),
    ("x[2, 3, 4]", "y = Softmax(x, axes=[0, 2])"),
    ("x[2, 6, 3, 3]", "y = LocalResponseNorm(x, size=4, alpha=0.5, beta=0.7, epsilon=1)"),
    ("q[2, 2, 3, 4] k[2, 2, 5, 4] m[2, 1, 1, 5]", "y = Attention(q, k, k, m, scale=0.5)"),
    ("q[2, 3, 4] k[2, 5, 4]", "y = Attention(q, k, k, scale=0.5, causal=true)"),
    ("x[2, 5, 4]", "y = Pad(x, before=[0, 2, 1], after=[1, 0, 3], pad_mode=symmetric)"),
    ("x[1, 4, 6, 2]", "y = SpaceToDepth(x, size=2, depth_major=true, channels_last=true)"),
    ("x[1, 5, 7, 2]", "y = Resize(x, shape=[1, 8, 3, 2], axes=[1, 2], coordinates=pixel_centre)"),
    ("x[1, 5, 7, 2]", "y = Resize(x, shape=[1, 8, 3, 2], axes=[1, 2], interpolation=linear)"),
    ("x[1, 2, 9]", "y = Pool(x, kernel=[2], dilations=[3], pads_before=[2], reduction=mean)"),
    ("x[1, 2, 5] w[3, 2, 2]", "y = ConvTranspose(x, w, pads_before=[-1], pads_after=[-2])"),
    ("x[1, 2, n] w[3, 2, 3]", "y = Conv(x, w, strides=[2], dilations=[2], padding=same_upper)"),
    ("x[1, 2, n] w[3, 2, 2]", "y = Conv(x, w, strides=[4], padding=same_lower)"),
    ("x[1, 2, n] w[3, 2, 3]", "y = ConvTranspose(x, w, strides=[2], padding=same_upper)"),
    ("x[1, 2, n]", "y = Pool(x, kernel=[3], strides=[2], padding=same_upper, reduction=mean)"),
    ("x[4] w[3, 4] b[3]", "y = Dense(x, w, b)"),
    ("x[8, 2]", "y = Dft(x)"),
    ("a[3, 4] b[4]", "y = FloorModulo(a, b)"),
    ("a[3, 4] b[4]", "y = Atan2(a, b)"),
    ("a[4] b[3, 1]", "y = Prelu(a, b)"),
    ("x[40]", "q: int8[40](scale=0.02) = Quantize(x) c = Clip(q, low=0) y = Dequantize(c)"),
]


def text_model(path, inputs, nodes):
    random, feeds, lines = np.random.default_rng(0), {}, ["nnf 1"]
    for name, sizes in re.findall(r"(\w+)\[(.*?)\]", inputs):
        lines.append(f"input {name}: float32[{sizes}]")
        shape = [11 if size == "n" else int(size) for size in sizes.split(", ")]
        feeds[name] = random.standard_normal(shape, np.float32)
    path.write_text("\n".join([*lines, nodes, "output y"]))
    return feeds


@pytest.mark.parametrize(("inputs", "nodes"), FORMS)
def test_form(inputs, nodes, tmp_path):
    feeds = text_model(source := tmp_path / "m.nnf", inputs, nodes)
    for opset in (10 if "Modulo" in nodes else 9, 13, 23):
        result = assert_converts(source, tmp_path / "m.onnx", feeds, "--opset", opset)
        onnx.checker.check_model(str(result), full_check=True)


def test_fused_activation_is_rounded_once(tmp_path):
    nodes = """q: int8[40](scale=0.02) = Quantize(x)
               s: int8[40](scale=0.05) = Multiply(q, q)
               y = Clip(s, low=0, high=1)"""
    feeds = text_model(source := tmp_path / "m.nnf", "x[40]", nodes)
    result = assert_converts(source, tmp_path / "m.onnx", feeds)
    assert onnx_operators(result)[-3:] == ["Mul", "Clip", "QuantizeLinear"]


def test_custom_operator(tmp_path):
    options = {"rate": 0.5, "count": 3, "mode": "fast", "sizes": [2, 0]}
    payload = "".join(f"\\{byte:03o}" for byte in flexbuffers.Dumps(options))
    nodes = f'y: float32[2, 3] = Custom(x, text="Mystery", payload="{payload}")'
    text_model(source := tmp_path / "m.nnf", "x[2, 5]", nodes)
    model = onnx.load(convert(source, tmp_path / "m.onnx"))
    onnx.checker.check_model(model, full_check=True)
    (node,) = model.graph.node
    assert (node.domain, node.op_type) == ("custom", "Mystery")
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    assert attributes == {**options, "mode": b"fast"}
