"""Every row of the ONNX writer, judged by ONNX's checker and by ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.onnx_writer_cases import CASES, NEWEST_IN_RUNTIME
from support.program import ROOT, convert
from support.runtimes import onnx_operators, run_onnx


@pytest.mark.parametrize("name", CASES)
def test_case_at_its_oldest_the_default_and_its_newest_opset(name, tmp_path):
    opsets = CASES[name].opsets
    for opset in sorted({opsets[0], max(opsets[0], 11), 21, opsets[-1]}):
        CASES[name].check(tmp_path, opset)


@pytest.mark.parametrize("name", ["unary", "reductions"])
def test_every_opset(name, tmp_path):
    for opset in CASES[name].opsets:
        CASES[name].check(tmp_path, opset)


@pytest.mark.parametrize("name", ["unary", "indexing", "products", "free_sizes"])
def test_opset_that_onnx_runtime_lacks(name, tmp_path):
    feeds = CASES[name].save(source := tmp_path / "source.onnx")
    result = convert(source, tmp_path / "m.onnx", "--opset", NEWEST_IN_RUNTIME + 1)
    onnx.checker.check_model(str(result), full_check=True)
    got = ReferenceEvaluator(str(result)).run(None, feeds)
    assert_close(got, list(run_onnx(source, feeds).values()))


def test_cases_reach_every_row(tmp_path):
    tables = "".join(path.read_text() for path in ROOT.glob("src/formats/onnx/write/*.c"))
    rows = set(re.findall(r'\{OP_\w+, "(\w+)"', tables))
    assert len(rows) > 90
    for case in CASES.values():
        case.save(source := tmp_path / "source.onnx")
        opset = min(case.opsets[-1], 24)
        rows -= set(onnx_operators(convert(source, tmp_path / "m.onnx", "--opset", opset)))
    assert not rows


ELEMENTS = "float16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
FORMS = {
    "Abs Neg Sign Floor Sqrt Exp Sin Tan Erf Sigmoid Relu Softplus Softmax NonZero": (),
    "ReduceSum ReduceMax ReduceMin ReduceProd ArgMax Transpose": (),
    "Add Sub Mul Div Min Max Equal Less GreaterOrEqual MatMul PRelu": ("x1",),
    "Expand Tile": ([3, 3],),
    "Pad": ([1, 0, 0, 2],),
    "CumSum Gather": (1,),
}


@pytest.mark.parametrize("opset", [9, 13, 21])
@pytest.mark.parametrize("element", ELEMENTS.split())
def test_elements_that_onnx_runtime_lacks_are_avoided(element, opset, tmp_path):
    """The source may be one that ONNX Runtime refuses, so ONNX's own evaluator runs that."""
    graph = OnnxGraph(opset=21)
    x, other = (
        graph.input(value=graph.random.integers(1, 6, (3, 3)).astype(element)) for _ in "ab"
    )
    outputs = [graph.Where(graph.input(value=np.eye(3, dtype=bool)), x, other)]
    spelling = {"float64": "double"}.get(element, element)
    for names, operands in FORMS.items():
        for name in names.split():
            allowed = onnx.defs.get_schema(name, 21).type_constraints[0].allowed_type_strs
            if f"tensor({spelling})" in allowed:
                outputs.append(graph.add(name, x, *operands))
    source = graph.save(tmp_path / "source.onnx", *outputs)
    narrows = ["--narrow"] if element in ("float64", "uint64") else []
    result = convert(source, tmp_path / "m.onnx", "--opset", opset, *narrows)
    onnx.checker.check_model(str(result), full_check=True)
    wanted = ReferenceEvaluator(str(source)).run(None, graph.feeds)
    named = dict(zip(outputs, wanted, strict=True))
    assert_close(run_onnx(result, graph.feeds), named, 1e-2 if element == "float16" else 1e-4)
