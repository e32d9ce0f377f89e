"""--rename, --retype, `verify --expect`, and summaries of large interfaces."""

import numpy as np
import pytest

from support.corpus import model_of
from support.generated_c import macros
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, report
from support.runtimes import load_tflite, run_file, run_onnx, tflite_operators


@pytest.fixture
def lookup(tmp_path):
    """A model with the inputs ids and x, and the outputs rows_out and best_out."""
    g = OnnxGraph()
    ids = g.input(name="ids", value=np.array([[3, 0, -1]]))
    rows = g.Add(g.Gather(g.weight(9, 4), ids), g.input(1, 3, 4, name="x"), name="rows")
    return g.save(tmp_path / "m.onnx", rows, g.ArgMax(rows, axis=2, name="best")), g.feeds


@pytest.mark.parametrize("ending", ["tflite", "onnx", "nnf", "mlpackage"])
def test_names_and_types_change_and_the_numbers_stay(lookup, tmp_path, ending):
    source, feeds = lookup
    np.savez(tmp_path / "in.npz", **feeds)
    flags = ["--rename", "ids=x", "--rename", "x=ids", "--rename", "best_out=class"]
    flags += ["--retype", "ids=int32", "--retype", "class=int32", "--data", tmp_path / "in.npz"]
    result = convert(source, tmp_path / f"r.{ending}", *flags)
    got = run_file(result, {"x": np.int32(feeds["ids"]), "ids": feeds["x"]})
    rows, best = run_onnx(source, feeds).values()
    assert_close(got, {"rows_out": rows, "class": np.int32(best)})
    assert got["class"].dtype == np.int32


def test_new_names_reach_the_signature_and_the_header(lookup, tmp_path):
    first = convert(lookup[0], tmp_path / "first.tflite", "--rename", "ids=a")
    second = convert(first, tmp_path / "second.tflite", "--rename", "a=tokens")
    assert "tokens" in load_tflite(second).get_signature_list()["serving_default"]["inputs"]
    code = convert(second, tmp_path / "m.c", "--rename", "tokens=words")
    assert macros(code)["INPUT_0_NAME"] == '"words"'


def test_indices_in_32_bits_are_not_widened_again(lookup, tmp_path):
    result = convert(lookup[0], tmp_path / "r.tflite", "--retype", "ids=int32")
    assert "CAST" not in tflite_operators(result)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--rename", "nothing=y"), "no input or output"),
        (("--rename", "ids=x"), "both"),
        (("--rename", "ids=y", "--rename", "x=y"), "both"),
        (("--rename", "ids=y", "--rename", "ids=z"), "twice"),
        (("--rename", "ids"), "OLD=NEW"),
        (("--retype", "ids=integer"), "such as int32"),
        (("--retype", "nothing=int32"), "no input or output"),
    ],
)
def test_wrong_changes(lookup, tmp_path, flags, cause):
    assert cause in refusal(lookup[0], tmp_path / "r.tflite", *flags, status=2)


def test_stored_outputs(lookup, tmp_path):
    source, feeds = lookup
    wanted = run_onnx(source, feeds)
    np.savez(tmp_path / "in.npz", **feeds)

    def verify(*arrays, status=0, flags=(), **named):
        np.savez(tmp_path / "out.npz", *arrays, **named)
        files = ("--data", tmp_path / "in.npz", "--expect", tmp_path / "out.npz")
        return report("verify", source, *files, *flags, status=status)

    assert verify(**wanted)["verification"]["status"] == "passed"
    assert verify(*wanted.values())["verification"]["status"] == "passed"
    assert "best_out" in verify(rows_out=np.float64(wanted["rows_out"]))["notices"][0]
    moved = wanted["rows_out"] * np.float32(1.001)
    assert "'rows_out' differs" in verify(rows_out=moved, status=3)["error"]
    verify(rows_out=moved, flags=("--tolerance", 0.01))
    assert "'best_out' differs" in verify(best_out=wanted["best_out"] ^ 1, status=3)["error"]
    assert "shape" in verify(rows_out=wanted["rows_out"][0], status=3)["error"]
    verify(rows_out=wanted["rows_out"] * np.float32("nan"), status=3)
    assert "outputs are rows_out" in verify(**wanted, extra=np.zeros(1), status=1)["error"]
    assert "--data" in nnferry("verify", source, "--expect", tmp_path / "out.npz", status=2).stderr
    assert "not both" in nnferry("verify", source, source, "--expect", "x", status=2).stderr
    assert "missing" in nnferry("verify", source, status=2).stderr


@pytest.fixture
def wide(tmp_path):
    """Sixty inputs and outputs, of layers that share one matrix of 64 x 64."""
    g = OnnxGraph()
    weights = g.weight(64, 64)
    outputs = [g.MatMul(g.input(1 + i % 2, 64, name=f"past.{i}"), weights) for i in range(60)]
    return g.save(tmp_path / "wide.onnx", *outputs)


def test_summaries_stay_short(wide, tmp_path):
    converting = ("convert", wide, "-o", tmp_path / "r.mlpackage", "--quantize", "int8-weights")
    for command in (converting, ("inspect", wide)):
        summary = nnferry(*command).stdout
        assert len(summary.splitlines()) < 25
        assert "past.0, past.2 ... past.58 (30): float32[1, 64]" in summary
        assert len(report(*command)["inputs"]) == 60


def test_shared_weights_count_once(wide, tmp_path):
    assert report("inspect", wide)["parameter_bytes"] == 64 * 64 * 4
    found = report("convert", wide, "-o", tmp_path / "r.tflite", "--quantize", "int8-weights")
    sizes = found["quantization"]
    assert (sizes["weight_bytes_before"], sizes["weight_bytes"]) == (64 * 64 * 4, 64 * 64 + 64 * 4)


def test_inspect_prints_a_refusal_on_one_line(tmp_path):
    g = OnnxGraph()
    x = g.input(value=np.ones((2, 3), np.uint64))
    summary = nnferry("inspect", g.save(tmp_path / "m.onnx", g.Div(x, x), g.Mod(x, x))).stdout
    assert "not to" in summary
    assert "doesn't fit" in summary
    assert "\\x0a" not in summary


def test_a_training_checkpoint_suggests_what_it_predicts():
    message = nnferry("inspect", model_of("tensorflow/fsrcnn-small-checkpoint"), status=1).stderr
    assert message.rstrip().endswith("most likely: --output NCHW_output")
