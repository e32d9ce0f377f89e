"""Sizes that depend on the data become fixed ones. ONNX Runtime runs the source, with its own."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support.generated_c import run_c
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.runtimes import assert_converts, onnx_operators, run_file, run_onnx, tflite_operators

ROWS, END = 12, 2**62
# Of the scores that pass: some, none and all. An operator may need at least one.
SHIFTS = (0.0, -9.0, 9.0)


def chosen(g, x, scores, threshold=0.0):
    return g.GatherND(x, g.Transpose(g.NonZero(g.Greater(scores, threshold))))


def length(g, x):
    return g.Shape(x, end=1)


def best(g, scores, count):
    return g.TopK(scores, g.Min(length(g, scores), [count]), outputs=2)


def suppressed(g, boxes, scores, most=END):
    rows = g.NonMaxSuppression(g.Unsqueeze(boxes, [0]), g.Unsqueeze(scores, [0, 1]), [most], [0.3])
    return g.Gather(rows, 2, axis=1)


def best_then_gather(g, x, s):
    values, places = best(g, chosen(g, s, s), 4)
    return values, g.Gather(chosen(g, x, s), places)


def best_with_places(g, x, s):
    return best(g, chosen(g, s, s), 4)


def suppress_each_class(g, x, s):
    scores = g.Unsqueeze(g.Concat(g.Unsqueeze(s, [0]), g.Unsqueeze(g.Neg(s), [0]), axis=0), [0])
    return g.NonMaxSuppression(g.Unsqueeze(x, [0]), scores, [5], [0.3], [0.0])


def suppress_the_first(g, x, s):
    boxes, scores = chosen(g, x, s), chosen(g, s, s)
    return g.Gather(boxes, g.Slice(suppressed(g, boxes, scores), [0], [3]))


def suppress_flat_boxes(g, x, s):
    """LiteRT's own kernel would choose such a box again and again."""
    return suppressed(g, g.Min(chosen(g, x, s), 0.5), chosen(g, s, s))


def count_past_the_first(g, x, s):
    kept = suppressed(g, x, s)
    return g.Slice(kept, [0], [2]), length(g, kept)


def branch(g, x, s):
    def graph(node):
        result = helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
        return helper.make_graph([node], node.output[0], [], [result])

    rows = chosen(g, x, s)
    twice = helper.make_node("Concat", [rows, rows], ["twice"], axis=0)
    whole = helper.make_node("Neg", [x], ["whole"])
    has_rows = g.Greater(g.Size(rows), 0)
    return g.If(has_rows, then_branch=graph(twice), else_branch=graph(whole))


def put_back(g, x, s):
    places = g.Transpose(g.NonZero(g.Greater(s, 0.0)))
    return g.ScatterND(x, places, g.Exp(g.GatherND(x, places)))


def put_back_elements(g, x, s):
    places = g.Transpose(g.NonZero(g.Greater(s, 0.0)))
    return g.ScatterElements(x, g.Expand(places, [1, 4]), g.Neg(g.GatherND(x, places)), axis=0)


def padded(g, x, s):
    rows = chosen(g, x, s)
    return g.Pad(rows, g.Concat([1, 0], g.Sub([ROWS], length(g, rows)), [2], axis=0), 7.0)


def counted(g, x, s):
    count = g.Squeeze(length(g, chosen(g, x, s)))
    return g.Div(100, g.Sub(count, g.Range(0, count, 1)))


CASES = {
    "threshold": lambda g, x, s: (chosen(g, x, s), chosen(g, s, s)),
    "two thresholds": lambda g, x, s: (chosen(g, x, s), chosen(g, x, s, 0.5)),
    "places": lambda g, x, s: g.NonZero(g.Greater(g.Add(x, g.Unsqueeze(s, [1])), 0.9)),
    "places of the chosen": lambda g, x, s: g.NonZero(g.Greater(chosen(g, x, s), 0.5)),
    "best": best_then_gather,
    "best with places": best_with_places,
    "suppression": lambda g, x, s: suppressed(g, chosen(g, x, s), chosen(g, s, s)),
    "suppression of classes": suppress_each_class,
    "boxes without an area": suppress_flat_boxes,
    "tied scores": lambda g, x, s: suppressed(g, x, g.Sign(s)),
    "the first that remain": suppress_the_first,
    "count past the first": count_past_the_first,
    "joined": lambda g, x, s: g.Concat(chosen(g, x, s), x, chosen(g, x, g.Neg(s)), axis=0),
    "joined sideways": lambda g, x, s: g.Concat(chosen(g, x, s), chosen(g, g.Neg(x), s), axis=1),
    "flattened": lambda g, x, s: g.Reshape(chosen(g, x, s), [-1]),
    "flattened across": lambda g, x, s: g.Reshape(g.Transpose(chosen(g, x, s)), [-1]),
    "folded across": lambda g, x, s: g.Reshape(chosen(g, x, s), [2, -1]),
    "tail": lambda g, x, s: g.Slice(chosen(g, x, s), [-3], [END]),
    "all but the last": lambda g, x, s: g.Slice(chosen(g, x, s), [0], [-1]),
    "every other": lambda g, x, s: g.Slice(chosen(g, x, s), [1, 1], [END, 3], [0, 1], [2, 1]),
    "backwards": lambda g, x, s: g.Slice(chosen(g, x, s), [-1], [-END], [0], [-1]),
    "last": lambda g, x, s: g.Gather(g.Concat(x, chosen(g, x, s), axis=0), [-1, -2]),
    "tiled": lambda g, x, s: g.Tile(chosen(g, x, s), [2, 2]),
    "padded": padded,
    "sum": lambda g, x, s: g.ReduceSum(chosen(g, x, s), [0]),
    "mean": lambda g, x, s: g.ReduceMean(g.Concat(chosen(g, x, s), x, axis=0), [0]),
    "largest": lambda g, x, s: g.ReduceMax(g.Concat(chosen(g, g.Neg(x), s), g.Neg(x), axis=0), [0]),
    "place of the least": lambda g, x, s: g.ArgMin(g.Concat(chosen(g, x, s), x, axis=0)),
    "running sum": lambda g, x, s: g.CumSum(chosen(g, x, s), 0, reverse=1),
    "softmax": lambda g, x, s: g.Softmax(g.Concat(chosen(g, x, s), x, axis=0), axis=0),
    "pairs": lambda g, x, s: g.MatMul(chosen(g, x, s), g.Transpose(chosen(g, x, s))),
    "products": lambda g, x, s: g.MatMul(g.Transpose(chosen(g, x, s)), chosen(g, x, s)),
    "layer": lambda g, x, s: g.Softmax(g.Gemm(chosen(g, x, s), g.weight(4, 3))),
    "branch": branch,
    "put back": put_back,
    "put back by elements": put_back_elements,
    "divided by a count": counted,
}


def build(name, folder):
    g = OnnxGraph()
    corners = g.random.uniform(0, 1, (ROWS, 2)).astype(np.float32)
    x = g.input(name="x", value=np.hstack([corners, corners + 0.6]))
    results = CASES[name](g, x, g.input(ROWS, name="s"))
    return g.save(folder / "m.onnx", *([results] if isinstance(results, str) else results)), g.feeds


def limited(outputs, free_axes, rows):
    """What --max-detections makes of them, and every length that is counted."""
    wanted, counts = [], []
    for array, axes in zip(outputs, free_axes, strict=True):
        for axis in axes:
            counts.append(min(array.shape[axis], rows))
            widths = [(0, rows - counts[-1] if i == axis else 0) for i in range(array.ndim)]
            array = np.pad(array.take(range(counts[-1]), axis), widths)
        wanted.append(array)
    return wanted, counts


@pytest.mark.parametrize("name", CASES)
def test_fixed_sizes_give_the_same_rows(name, tmp_path):
    source, feeds = build(name, tmp_path)
    shapes = [output["shape"] for output in report("inspect", source)["outputs"]]
    free_axes = [[i for i, size in enumerate(s) if isinstance(size, str)] for s in shapes]
    for rows, ending in ((5, "tflite"), (30, "onnx"), (9, "c"), (9, "mlpackage")):
        result = convert(source, tmp_path / f"r.{ending}", "--max-detections", rows)
        if ending == "onnx":
            assert "NonZero" not in onnx_operators(result)
        for shift in SHIFTS[: 1 if ending == "c" else None]:
            inputs = feeds | {"s": feeds["s"] + np.float32(shift)}
            wanted, counts = limited(run_onnx(source, inputs).values(), free_axes, rows)
            got = run_c(result, inputs) if ending == "c" else run_file(result, inputs)
            if counts:
                assert list(dict.fromkeys(got.pop("count"))) == list(dict.fromkeys(counts))
            assert_close(got, wanted)


def test_suppression_stops_at_the_boxes_that_are_used(tmp_path):
    source, _ = build("the first that remain", tmp_path)
    text = convert(source, tmp_path / "m.nnf", "--max-detections", 50).read_text()
    (line,) = [line for line in text.splitlines() if "= NonMaxSuppression(" in line]
    assert "size=3" in line


def test_the_best_above_a_threshold_are_chosen_once(tmp_path):
    source, _ = build("best", tmp_path)
    result = convert(source, tmp_path / "m.tflite", "--max-detections", 4)
    assert tflite_operators(result).count("TOPK_V2") == 1


def test_c_needs_no_flag_where_the_outputs_are_fixed(tmp_path):
    source, feeds = build("put back", tmp_path)
    assert_close(run_c(convert(source, tmp_path / "m.c"), feeds), run_onnx(source, feeds))


def test_the_flag_is_advised_and_holds_for_every_command(tmp_path):
    source, feeds = build("threshold", tmp_path)
    assert "It converts with --max-detections 100" in refusal(source, tmp_path / "m.c")
    result = convert(source, tmp_path / "m.tflite", "--max-detections", 3)
    assert_close(run_nnferry(source, feeds, "--max-detections", 3), run_file(result, feeds))
    nnferry("verify", source, result, "--max-detections", 3)


def test_a_size_without_a_bound(tmp_path):
    g = OnnxGraph()
    source = g.save(tmp_path / "m.onnx", g.Range(0, g.input(value=np.array(7)), 1))
    result = tmp_path / "r.onnx"
    assert "nothing keeps that below" in refusal(source, tmp_path / "m.c", "--max-detections", 5)
    notices = report("convert", source, "-o", result, "--max-detections", 5)["notices"]
    assert any("still depend on the data" in notice for notice in notices)
    assert_close(run_onnx(result, g.feeds), [np.arange(5), np.array([5], np.int32)])


@pytest.mark.parametrize("shift", SHIFTS)
def test_boxes_without_an_area_at_free_sizes(shift, tmp_path):
    source, feeds = build("boxes without an area", tmp_path)
    feeds["s"] += shift
    result = assert_converts(source, tmp_path / "m.tflite", feeds)
    again = assert_converts(result, tmp_path / "again.tflite", feeds)
    assert tflite_operators(again).count("REDUCE_PROD") == 1
