"""Models from ONNX Runtime's quantizer, judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import run_nnferry
from support.runtimes import assert_converts, onnx_operators, run_onnx


def output_steps(path):
    graph = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "DequantizeLinear"]
    return {node.output[0]: constants[node.input[1]].max() for node in nodes}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.samples = [feeds]

    def get_next(self):
        return self.samples.pop() if self.samples else None


@pytest.fixture
def branches(tmp_path):
    """Short branches, so that a difference of one step can't grow."""
    graph = OnnxGraph(opset=17)
    x, other, rows = graph.input(1, 4, 6, 5), graph.input(1, 4, 1, 5), graph.input(3, 7)
    results = [
        graph.Conv(x, graph.weight(6, 2, 3, 2), graph.weight(6), group=2, pads=[1, 0, 1, 1]),
        graph.Gemm(rows, graph.weight(5, 7), graph.weight(5), transB=1),
        graph.MatMul(rows, graph.weight(7, 4)),
        graph.Add(x, other),
        graph.Mul(x, other),
        graph.Sigmoid(x),
        graph.LeakyRelu(x, alpha=0.2),
        graph.Softmax(x, axis=1),
    ]
    y = results[0]
    results += [graph.AveragePool(y, kernel_shape=[2, 3]), graph.GlobalAveragePool(y)]
    results.append(graph.Concat(results[3], results[5], axis=2))
    return graph.save(tmp_path / "float.onnx", *results), graph.feeds


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "element"),
    [(QuantFormat.QDQ, QuantType.QInt8), (QuantFormat.QOperator, QuantType.QUInt8)],
)
def test_static(tmp_path, branches, form, element, per_channel):
    source, feeds = branches
    path = tmp_path / "quantized.onnx"
    # With the full range of weights, ONNX Runtime's kernels saturate on some processors.
    settings = {"activation_type": element, "per_channel": per_channel, "reduce_range": True}
    quantization.quantize_static(source, path, Samples(feeds), form, **settings)
    assert ("QLinearConv" in onnx_operators(path)) == (form == QuantFormat.QOperator)
    got, wanted = run_nnferry(path, feeds), run_onnx(path, feeds)
    steps = output_steps(path)
    assert list(got) == list(wanted)
    for name in wanted:
        np.testing.assert_allclose(got[name], wanted[name], 0, 1.001 * steps[name], err_msg=name)


def test_dynamic(tmp_path, branches):
    source, feeds = branches
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger", "DynamicQuantizeLinear"} <= set(onnx_operators(path))
    assert_close(run_nnferry(path, feeds), run_onnx(path, feeds))


@pytest.mark.parametrize("element", ["INT4", "UINT4", "INT8", "UINT16"])
def test_blocks(tmp_path, element):
    graph = OnnxGraph(opset=21)
    x, scales = graph.input(3, 10), graph.random.uniform(0.1, 0.4, (3, 3)).astype(np.float32)
    blocks = {"axis": 1, "block_size": 4}
    stored = graph.QuantizeLinear(x, scales, output_dtype=getattr(TensorProto, element), **blocks)
    path = graph.save(tmp_path / "m.onnx", graph.DequantizeLinear(stored, scales, **blocks))
    assert_close(run_nnferry(path, graph.feeds), run_onnx(path, graph.feeds))


def test_four_bit_weights_with_negative_scales_stay_small(tmp_path):
    graph = OnnxGraph(opset=21)
    weights = graph.random.integers(0, 256, (256, 8, 16), np.uint8)
    scales = graph.random.standard_normal(256 * 8, np.float32)
    settings = {"K": 256, "N": 256, "block_size": 32, "domain": "com.microsoft"}
    y = graph.MatMulNBits(graph.input(3, 256), weights, scales, **settings)
    source = graph.save(tmp_path / "source.onnx", y)
    result = assert_converts(source, tmp_path / "result.onnx", graph.feeds)
    assert result.stat().st_size < 1.1 * source.stat().st_size
