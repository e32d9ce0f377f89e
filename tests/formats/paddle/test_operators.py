"""Models from three releases of PaddlePaddle, against the results that it gave for them."""

import json
import re

import pytest

from support.corpus import scoreboard
from support.generated_c import run_c
from support.measure import assert_close
from support.paddle_models import judged, shape_flags, stored_cases, unpack
from support.program import ROOT, convert, report, run_nnferry
from support.routes import operators_of
from support.runtimes import run_file, tflite_operators

CASES = stored_cases()
# TFLite has no RoiAlign that adapts its number of samples, and no free number of filters.
NOT_FOR_TFLITE = ("/regions", "/computed_filters")
# Paddle has no kernel for the one without a GPU, and no function that makes the other.
# test_files.py has them in a model that is written by hand.
UNREACHED = {"sync_batch_norm", "builtin.slice"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle")
    unpack(folder)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_matches_paddle(models, name, tmp_path):
    """With the sizes free that the file leaves free, and also with them fixed."""
    model, inputs, outputs = judged(models / name)
    assert_close(run_nnferry(model, inputs), outputs)
    assert_close(run_file(convert(model, tmp_path / "m.onnx"), inputs), outputs)
    if not name.endswith(NOT_FOR_TFLITE):
        fixed = convert(model, tmp_path / "m.tflite", *shape_flags(inputs))
        assert_close(run_file(fixed, inputs), outputs)


def test_a_loop_that_writes_rows_has_fixed_sizes(models, tmp_path):
    model, inputs, outputs = judged(models / "protobuf/decoding")
    source = convert(model, tmp_path / "m.c", *shape_flags(inputs))
    assert_close(list(run_c(source, inputs, "native").values()), list(outputs.values()))


def test_a_detector_with_a_fixed_number_of_rows(models, tmp_path):
    model, inputs, outputs = judged(models / "json/suppression_of_any_batch")
    source = convert(model, tmp_path / "m.c", *shape_flags(inputs), "--max-detections=16")
    rows, places, counts, total = run_c(source, inputs, "native").values()
    assert len(rows) == 16
    assert_close([rows[: total[0]], places[: total[0]], counts], list(outputs.values()))


@pytest.mark.parametrize("generation", ["json", "protobuf"])
def test_a_branch_is_one_operator(models, generation):
    """Two branches, each with another inside."""
    assert report("inspect", judged(models / generation / "branches")[0])["operators"]["If"] == 4


def test_quantization_is_kept(models):
    assert "Quantize" in report("inspect", judged(models / "protobuf/quantized")[0])["operators"]


def test_layers_become_native(models, tmp_path):
    model, inputs, _ = judged(models / "first/classifier")
    operators = tflite_operators(convert(model, tmp_path / "m.tflite", *shape_flags(inputs)))
    assert {"CONV_2D", "FULLY_CONNECTED", "SOFTMAX"} <= set(operators)


def operators_in(model):
    """By the names that nnferry lists."""
    if model.suffix == ".json":
        tags = re.findall(r'"#": "([01])\.(\w+?)_?"', json.dumps(json.loads(model.read_text())))
        return {name if dialect == "1" else f"builtin.{name}" for dialect, name in tags}
    table = (ROOT / "src/formats/paddle/read/translations.def").read_text()
    rows = re.findall(r'^TRANSLATION\(((?:"[^"]*"\s*)+),\s*"(\w*)"', table, re.MULTILINE)
    renamed = {old: new for names, new in rows for old in re.findall(r"\w+", names)}
    fields = re.findall(rb"\x1a([\x01-\x3f])(?=(\w+))", model.read_bytes(), re.DOTALL)
    types = [word[: length[0]].decode() for length, word in fields]
    return {renamed.get(name) or name for name in types}


def test_every_operator_is_reached(models):
    reached = set().union(*(operators_in(judged(models / name)[0]) for name in CASES))
    assert operators_of("paddle") - reached == UNREACHED


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
def test_corpus(target):
    scoreboard(target, "paddle")
