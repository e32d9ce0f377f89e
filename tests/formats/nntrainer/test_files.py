"""Models that NNTrainer saved, files as people type them, and weights that don't fit."""

import shutil

import numpy as np
import pytest

from support.corpus import cases, corpus, model_of, reference, scoreboard
from support.measure import assert_close
from support.program import convert, nnferry, refusal, run_nnferry
from support.routes import as_typed, opencv_outputs

CASE = "nntrainer/two-inputs"


@pytest.fixture
def model(tmp_path):
    for name in ("model.ini", "model.bin"):
        shutil.copyfile(corpus(CASE) / name, tmp_path / name)
    return tmp_path / "model.ini"


def refused(model, *flags):
    return refusal(model, model.with_suffix(".onnx"), *flags)


@pytest.mark.parametrize("target", ["run", "onnx", "tflite"])
def test_scoreboard(target):
    scoreboard(target, "nntrainer")


def test_onnx_files_match_in_opencv_5(tmp_path):
    jobs, wanted = [], []
    for index, case in enumerate(cases("nntrainer")):
        inputs, outputs = reference(case)
        shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
        path = convert(model_of(case), tmp_path / f"{index}.onnx", *shapes)
        jobs.append((path, "", inputs, list(outputs)))
        wanted.append(outputs)
    assert_close(opencv_outputs(5, tmp_path, jobs), wanted)


def test_the_way_of_typing_changes_nothing(model):
    inputs, wanted = reference(CASE)
    text = model.read_text().replace(" = ", "=")
    repeated = text.replace("unit=4", "unit=9") + "\n[FIRST]\nunit=4\n"
    others = [text.upper(), repeated, text.replace("=3,4", "=[3, 4]").replace("2:5:8", "7:2 : 5:8")]
    for typed in [*as_typed(text).values(), *map(str.encode, others)]:
        model.write_bytes(typed)
        assert_close(run_nnferry(model, inputs), wanted)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[conv]", "[conv", "line 14, column 6: expected ']'"),
        ("filters = 3", "filters =", "line 17: 'filters' has no value"),
        ("filters = 3", "filters = 3\ngroups = 3", "attribute 'groups'"),
        ("kernel_size = 3,4", "kernel_size = 3", "'conv' (conv2d, line 14)"),
        ("input_layers = both", "input_layers = bothe", "[first] has 'bothe'"),
        ("input_layers = conv", "input_layers = second", "depends on its own result"),
        ("type = conv2d", "type = centroid_knn", "centroid_knn"),
        ("type = conv2d", "backbone = model.ini", "second layer of that name"),
        ("unit = 4", "unit = 4\nshared_from = second", "shared_from"),
        ("2:5:8", "2x5x8", "'2x5x8' is no shape"),
        ("batch_size = 1", "model_tensor_type = QINT8-FP32", "'qint8'"),
    ],
)
def test_mistakes_are_located(model, old, new, message):
    model.write_text(model.read_text().replace(old, new))
    assert message in refused(model)


def test_short_weights_name_the_first_layer_without(model):
    weights = model.with_suffix(".bin")
    weights.write_bytes(weights.read_bytes()[:700])
    assert "'conv'" in (message := refused(model))
    assert "cut short" in message


def test_weights_of_a_larger_network_are_refused(model):
    model.write_text(model.read_text().replace("unit = 4", "unit = 3"))
    assert "belongs to another network" in refused(model)


@pytest.mark.parametrize(
    ("tail", "is_noted"), [(bytes(8), False), (b"adam", False), (bytes(4), True), (None, True)]
)
def test_what_training_leaves_is_skipped(model, tail, is_noted):
    weights = model.with_suffix(".bin")
    numbers = weights.read_bytes()
    weights.write_bytes(numbers + (tail or numbers * 2 + bytes(8)))
    inputs, wanted = reference(CASE)
    assert_close(run_nnferry(model, inputs), wanted)
    done = nnferry("convert", model, "-o", model.with_suffix(".onnx"))
    assert ("state of training" in done.stdout + done.stderr) == is_noted


def test_a_cut_keeps_the_weights_in_place(model):
    inputs, wanted = reference(CASE)
    middle = run_nnferry(model, inputs, "--output", "Both")
    flags = ("--input", "both", "--shape", "1,1,1,16", "--output", "first")
    assert_close(run_nnferry(model, middle, *flags), [wanted["first"]])


def test_a_tflite_backbone_can_be_cut_off(model):
    inputs, wanted = reference(CASE)
    middle = run_nnferry(model, inputs, "--output", "both")
    model.write_text(model.read_text().replace("type = concat", "backbone = other.tflite"))
    assert "backbone_tflite" in refused(model)
    flags = ("--input", "both", "--shape", "1,1,1,16", "--output", "first")
    assert_close(run_nnferry(model, middle, *flags), [wanted["first"]])


def test_save_path_and_half_precision(model):
    inputs, wanted = reference(CASE)
    halves = np.fromfile(model.with_suffix(".bin"), np.float32).astype(np.float16)
    halves.tofile(model.with_name("half.bin"))
    keys = "save_path = /elsewhere/half.bin\nmodel_tensor_type = FP16-FP16"
    model.write_text(model.read_text().replace("batch_size = 1", keys))
    assert_close(run_nnferry(model, inputs), wanted, 1e-2)


def test_a_topology_needs_random_weights(model):
    model.with_suffix(".bin").unlink()
    assert "--random-weights" in refused(model)
    convert(model, model.with_suffix(".tflite"), "--random-weights")
