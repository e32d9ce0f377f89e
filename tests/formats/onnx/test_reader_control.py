"""Subgraphs and local functions, judged by ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest

from support.generated_c import run_c
from support.measure import assert_close
from support.program import convert, nnferry, refusal, run_nnferry
from support.runtimes import assert_converts, onnx_operators, run_onnx

HEADER = '<ir_version: 9, opset_import: ["": 18, "local": 1]>\n'
X = np.random.default_rng(0).standard_normal((40, 3), np.float32)

BRANCHES = """
g (float[n, 3] x, bool c) => (float[?, ?] y) <float[3] w = {1, -2, 3}> {
    y = If (c) <
        then_branch = a () => (float[?, ?] r) { r = Mul (x, w) },
        else_branch = b () => (float[?, ?] r) <float[1, 3] row = {4, 5, 6}> {
            r = Concat <axis = 0> (x, row) }>
}"""
COUNTED_LOOP = """
g (float[40, 3] x, int64 n) => (float[3] y, float[?, 3] rows) <float[3] zero = {0, 0, 0}> {
    y, rows = Loop (n, "", zero) <body = b (int64 i, bool c, float[3] s) => (bool d, t, row) {
        d = Identity (c)
        row = Gather (x, i)
        u = Tanh (s)
        t = Add (u, row) }>
}"""
CONDITIONAL_LOOP = """
g (float[40, 3] x, bool c) => (float[40, 3] y, float[?] sums) <float limit = {900}> {
    y, sums = Loop ("", c, x) <body = b (int64 i, bool e, float[40, 3] s) => (bool d, t, sum) {
        t = Add (s, s)
        sum = ReduceL1 <keepdims = 0> (t)
        d = Less (sum, limit) }>
}"""
SLICING_LOOP = """
g (float[40, 3] x, int64 n) => (float[?, ?, 3] rows) <int64[1] two = {2}, int64[1] first = {0}> {
    rows = Loop (n, "") <body = b (int64 i, bool c) => (bool d, row) {
        d = Identity (c)
        start = Unsqueeze (i, first)
        end = Add (start, two)
        row = Slice (x, start, end) }>
}"""
SEQUENCE_LOOP = """
g (float[40, 3] x) => (float[?, ?] y) <int64 n = {20}, bool yes = {1}> {
    none = SequenceEmpty ()
    all = Loop (n, yes, none) <body = b (int64 i, bool c, seq(float[3]) s) => (bool d, t) {
        d = Identity (c)
        row = Gather (x, i)
        t = SequenceInsert (s, row) }>
    y = ConcatFromSequence <axis = 1, new_axis = 1> (all)
}"""
SCAN = """
g (float[n, 3] x) => (float[3] y, float[3, n] rows) <float[3] zero = {0, 0, 0}> {
    y, rows = Scan (zero, x) <
        num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
        body = b (float[3] s, float[3] row) => (float[3] t, float[3] u) {
            u = Add (s, row)
            t = Tanh (u) }>
}"""
FUNCTIONS = """
g (float[40, 3] x) => (float[40, 3] y) <float low = {-0.1}> {
    a = local.twice <slope = 0.5> (x)
    b = local.leak (a, low)
    y = Add (a, b)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
twice <slope> (x) => (y) {
    a = local.leak <slope: float = @slope> (x)
    y = local.leak <slope: float = @slope> (a)
}
<domain: "local", opset_import: ["": 18]>
leak <slope: float = 0.3> (x, low) => (y) {
    a = LeakyRelu <alpha: float = @slope> (x)
    y = Clip (a, low)
}"""
# What PyTorch writes for x.squeeze(0). What follows it takes both ranks.
SQUEEZE = """
g (float[n, 2, 3] x) => (float[?, ?] y)
    <int64[1] first = {0}, int64[1] one = {1}, float[3, 2] w = {1, -2, 3, 4, 5, -6}> {
    a = Tanh (x)
    size = Shape <end = 1> (a)
    c = Equal (size, one)
    b = If (c) <
        then_branch = t () => (r) { r = Squeeze (a, first) },
        else_branch = e () => (r) { r = Identity (a) }>
    d = MatMul (b, w)
    y = Flatten (d)
}"""
GROWING_LOOP = """
g (float[40, 3] x, int64 n) => (float[?, 3] y) <int64[1] first = {0}, int64[1] one = {1}> {
    none = Slice (x, first, first)
    y = Loop (n, "", none) <body = b (int64 i, bool c, float[?, 3] s) => (bool d, float[?, 3] t) {
        d = Identity (c)
        at = Unsqueeze (i, first)
        row = Gather (x, at)
        t = Concat <axis = 0> (s, row) }>
}"""
GROWING_CACHE = """
g (float[40, 3] x, float[3, past] cache, int64 n) => (float[3, ?] y) <int64[1] second = {1}> {
    y = Loop (n, "", cache) <body = b (int64 i, bool c, float[3, ?] s) => (bool d, float[3, ?] t) {
        d = Identity (c)
        row = Gather (x, i)
        column = Unsqueeze (row, second)
        t = Concat <axis = 1> (s, column) }>
}"""
NESTED = """
g (float[40, 3] x, int64 n) => (float[3] y) <float[3] zero = {0, 0, 0}, float none = {0}> {
    y = Loop (n, "", zero) <body = b (int64 i, bool c, float[3] s) => (bool d, t) {
        d = Identity (c)
        row = Gather (x, i)
        sum = ReduceSum <keepdims = 0> (row)
        is_positive = Greater (sum, none)
        t = If (is_positive) <
            then_branch = p () => (float[3] r) { r = Add (s, row) },
            else_branch = q () => (float[3] r) {
                r = Loop (i, "", s) <body = k (int64 j, bool e, float[3] u) => (bool f, v) {
                    f = Identity (e)
                    v = Sin (u) }> }> }>
}"""
YES, NO = np.array(True), np.array(False)
CASES = {
    "then": (BRANCHES, {"x": X, "c": YES}),
    "else": (BRANCHES, {"x": X, "c": NO}),
    "counted": (COUNTED_LOOP, {"x": X, "n": np.array(25)}),
    "conditional": (CONDITIONAL_LOOP, {"x": X, "c": YES}),
    "slicing": (SLICING_LOOP, {"x": X, "n": np.array(5)}),
    "sequence": (SEQUENCE_LOOP, {"x": X}),
    "scan": (SCAN, {"x": X}),
    "short scan": (SCAN.replace("[n, 3]", "[4, 3]").replace("[3, n]", "[3, 4]"), {"x": X[:4]}),
    "functions": (FUNCTIONS, {"x": X}),
    "squeezed": (SQUEEZE, {"x": X[:2].reshape(1, 2, 3)}),
    "not squeezed": (SQUEEZE, {"x": X.reshape(20, 2, 3)}),
    "growing": (GROWING_LOOP, {"x": X, "n": np.array(5)}),
    "never growing": (GROWING_LOOP, {"x": X, "n": np.array(0)}),
    "empty cache": (GROWING_CACHE, {"x": X, "cache": X.T[:, :0], "n": np.array(5)}),
    "cache": (GROWING_CACHE, {"x": X, "cache": X.T[:, :2], "n": np.array(5)}),
    "nested": (NESTED, {"x": X, "n": np.array(9)}),
}


def saved(folder, text):
    onnx.save(onnx.parser.parse_model(HEADER + text), folder / "source.onnx")
    return folder / "source.onnx"


@pytest.mark.parametrize("case", CASES)
def test_runs(tmp_path, case):
    text, inputs = CASES[case]
    source = saved(tmp_path, text)
    assert_close(run_nnferry(source, inputs), run_onnx(source, inputs))


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("case", CASES)
def test_converts(tmp_path, case, target):
    text, inputs = CASES[case]
    assert_converts(saved(tmp_path, text), tmp_path / f"result.{target}", inputs)


@pytest.mark.parametrize("case", ["sequence", "short scan"])
def test_no_loop_is_left(tmp_path, case):
    nnferry("convert", saved(tmp_path, CASES[case][0]), "-o", tmp_path / "result.onnx")
    assert not {"Loop", "Scan"} & set(onnx_operators(tmp_path / "result.onnx"))


@pytest.mark.parametrize("case", ["scan", "functions", "squeezed", "nested"])
def test_compiles(tmp_path, case):
    text, inputs = CASES[case]
    source, shape = saved(tmp_path, text), ",".join(map(str, inputs["x"].shape))
    result = convert(source, tmp_path / "m.c", "--shape", f"x={shape}")
    assert_close(run_c(result, inputs, "quick"), run_onnx(source, inputs))


def test_a_rank_that_the_rest_cannot_take_fails_when_it_is_met(tmp_path):
    source = saved(tmp_path, SQUEEZE.replace("MatMul", "Gemm"))
    result = assert_converts(source, tmp_path / "m.onnx", CASES["squeezed"][1])
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(result, CASES["not squeezed"][1])


def test_an_output_whose_rank_depends_on_a_size_is_refused(tmp_path):
    message = refusal(saved(tmp_path, SQUEEZE.replace("Flatten", "Neg")), tmp_path / "m.onnx")
    assert "the rank of 'y' depends on which branch is taken" in message
    assert "--shape" in message
