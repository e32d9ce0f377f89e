"""A model past the 2 GB that a FlatBuffer can address."""

import numpy as np
import onnx
from onnx import TensorProto

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, run_nnferry
from support.runtimes import run_tflite

ROWS, WIDTH = 300_000, 1024


def test_weights_follow_the_flatbuffer(tmp_path):
    graph, rows, wanted = OnnxGraph(), np.int64([0, 77, ROWS - 1]), []
    x, outputs = graph.input(value=rows), []
    for name in ("first", "second"):
        table = np.memmap(tmp_path / name, np.float32, "w+", shape=(ROWS, WIDTH))
        table[rows] = graph.random.standard_normal((len(rows), WIDTH))
        table.flush()
        wanted.append(np.array(table[rows]))
        stored = TensorProto(
            name=name,
            dims=table.shape,
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        stored.external_data.add(key="location", value=name)
        graph.initializers.append(stored)
        outputs.append(graph.Gather(name, x))
    (tmp_path / "m.onnx").write_bytes(onnx.ModelProto.SerializeToString(graph.model(*outputs)))
    result = convert(tmp_path / "m.onnx", tmp_path / "m.tflite")
    assert result.stat().st_size > 2**31
    assert_close(run_tflite(result, graph.feeds), wanted)
    assert_close(run_nnferry(result, graph.feeds), wanted)
