"""Each operator against the outputs that CNTK itself gave. See tests/data/cntk_models.py."""

from collections import Counter

import numpy as np
import onnx
import pytest

from support.cntk_models import CASES, model_file, shape_flags, stored_run
from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.routes import assert_routes, operators_of
from support.runtimes import onnx_operators, run_file, run_onnx


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    flags = ["--narrow"] if name == "doubles" else []
    model, (inputs, wanted) = model_file(name, tmp_path), stored_run(name)
    assert_close(run_nnferry(model, inputs), wanted)
    for ending in (".onnx", ".tflite"):
        result = convert(model, model.with_suffix(ending), *flags)
        assert_close(run_file(result, inputs), wanted)


@pytest.mark.parametrize("name", ["sequences", "standard_cells", "other_recurrences", "attention"])
def test_sequences_of_a_fixed_length(name, tmp_path):
    model, (inputs, wanted) = model_file(name, tmp_path), stored_run(name)
    assert_routes(model, inputs, wanted, *shape_flags(inputs))
    source = convert(model, tmp_path / "m.c", *shape_flags(inputs))
    assert_close(run_c(source, inputs, "quick"), wanted)


@pytest.mark.parametrize("has_fixed_sizes", [False, True])
def test_standard_cells_are_native(has_fixed_sizes, tmp_path):
    flags = shape_flags(stored_run("standard_cells")[0]) if has_fixed_sizes else []
    result = convert(model_file("standard_cells", tmp_path), tmp_path / "m.onnx", *flags)
    layers = Counter(
        (node.op_type, attribute.s.decode())
        for node in onnx.load(result).graph.node
        for attribute in node.attribute
        if attribute.name == "direction"
    )
    forward = {("LSTM", "forward"): 3, ("GRU", "forward"): 2, ("RNN", "forward"): 2}
    assert layers == forward | {(name, "reverse"): 1 for name in ("LSTM", "GRU", "RNN")}
    assert not {"Loop", "Sigmoid", "Tanh"} & set(onnx_operators(result))


def test_library_layers_are_native(tmp_path):
    norms, unary = (
        set(onnx_operators(convert(model_file(name, tmp_path), tmp_path / "m.onnx")))
        for name in ("norms", "unary")
    )
    assert {"Softmax", "LogSoftmax", "LRN"} <= norms and not {"Exp", "Where"} & norms
    assert {"LeakyRelu", "PRelu", "Elu", "Selu", "HardSigmoid", "Softplus"} <= unary


def test_what_cntk_runs_only_on_a_gpu(tmp_path):
    """So these results are worked out here."""
    x = np.arange(1, 7, dtype=np.float32).reshape(1, 1, 1, 6)
    padded = np.pad(x, [(0, 0)] * 3 + [(2, 2)])
    wanted = padded[..., :-4] + 10 * x + 100 * padded[..., 4:]
    assert_routes(model_file("dilated", tmp_path), {"x": x}, [wanted])
    result = convert(model_file("half", tmp_path), tmp_path / "m.onnx")
    (got,) = run_onnx(result, {"x": np.float16([[3, -1]])}).values()
    assert (got.dtype, got.tolist()) == (np.float16, [[1.5, -3]])


def test_cases_reach_every_operator(tmp_path):
    """A function's id begins with its operator's name, and a block holds its kind."""
    stored = b"".join(model_file(name, tmp_path).read_bytes() for name in CASES)
    unreached = {name for name in operators_of("cntk") if name.encode() not in stored}
    # A recurrence is a cycle in the file, and CNTK's Python package makes neither of the others.
    assert unreached == {"Recurrence", "Pass", "SumAll"}
