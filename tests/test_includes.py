"""The check that keeps the layers apart."""

from pathlib import Path

import pytest

from check_includes import objection


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("src/ops/a.c", "ir/graph.h", "interpret/interpreter.h"),
        ("src/ir/a.c", "base/arena.h", "wire/proto.h"),
        ("src/ir/a.c", "ir/graph.h", "../build/builder.h"),
        ("src/formats/onnx/a.c", "formats/format.h", "formats/tflite/schema.h"),
        ("src/formats/a.c", "passes/legalize/target.h", "formats/onnx/schema.h"),
        ("src/formats/tflite/a.c", "formats/tensorflow_operators/a.h", "formats/tensorflow/a.h"),
        ("src/formats/tensorflow_operators/a.c", "import/source.h", "formats/tensorflow/a.h"),
        ("cli/a.c", "nnferry.h", "base/text.h"),
    ],
)
def test_includes_point_one_way(source, allowed, refused):
    assert objection(Path(source), allowed) is None
    assert objection(Path(source), refused)
