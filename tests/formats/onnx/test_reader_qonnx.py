"""QONNX's quantizers against that package's own functions."""

import numpy as np
import pytest
from qonnx.custom_op.general.bipolar_quant import binary_quant
from qonnx.custom_op.general.quant import quant

from support.onnx_models import OnnxGraph
from support.program import convert
from support.routes import assert_routes

pytestmark = pytest.mark.frameworks
DOMAIN = "qonnx.custom_op.general"
ROUNDINGS = ["ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [0.25, [0.5, 0.125, 0.25]])
def test_quantizers(rounding, scale, tmp_path):
    graph, scale = OnnxGraph(), np.float32(scale)
    values = np.float32(graph.random.normal(0, 2, (40, 3)))
    x, outputs, wanted = graph.input(value=values), [], []
    for bits, zero, signed, narrow in (
        (8, 0, 1, 0),
        (4, 0, 1, 1),
        (3, 3, 0, 0),
        (2, 0, 0, 1),
        (1, 0, 1, 0),
        (12, 2, 1, 0),
    ):
        numbers = scale, np.float32(zero), np.float32(bits)
        outputs.append(
            graph.Quant(
                x, *numbers, domain=DOMAIN, signed=signed, narrow=narrow, rounding_mode=rounding
            )
        )
        wanted.append(np.float32(quant(values, *numbers, signed, narrow, rounding)))
    outputs.append(graph.BipolarQuant(x, scale, domain=DOMAIN))
    wanted.append(np.float32(binary_quant(values, scale)))
    assert_routes(graph.save(tmp_path / "m.qonnx", *outputs), graph.feeds, wanted)


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_weights_keep_their_integers(ending, tmp_path):
    graph = OnnxGraph()
    scales = np.linspace(0.01, 0.02, 200, dtype=np.float32)
    weights = graph.Quant(graph.weight(300, 200), scales, 0.0, 4.0, domain=DOMAIN)
    source = graph.save(tmp_path / "a.onnx", graph.MatMul(graph.input(1, 300), weights))
    assert convert(source, tmp_path / f"m.{ending}").stat().st_size < 1.1 * 300 * 200
