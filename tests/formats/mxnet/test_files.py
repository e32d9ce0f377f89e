"""Real models against the `mxnet` package, and files that are retyped, damaged or mismatched."""

import json
import shutil

import numpy as np
import pytest

from support.corpus import cases, corpus, description, model_of
from support.measure import assert_close
from support.mxnet_models import mxnet_results, shape_flags
from support.program import convert, refusal, report, run_nnferry
from support.routes import assert_routes

SHAPE = ("--shape", "1,3,24,30")


@pytest.fixture
def model(tmp_path):
    for name in ("det1-symbol.json", "det1-0001.params"):
        shutil.copyfile(corpus("mxnet/mtcnn-pnet") / name, tmp_path / name)
    return tmp_path / "det1-symbol.json"


def refused(model, *flags):
    return refusal(model, model.with_suffix(".onnx"), *flags)


def test_the_corpus_and_a_gluon_export_match_mxnet(tmp_path):
    jobs = [
        {
            "zoo": "mobilenetv2_0.25",
            "symbol": tmp_path / "gluon-symbol.json",
            "stem": tmp_path / "gluon-0000",
            "shapes": {"data": (1, 3, 64, 96)},
        }
    ]
    for index, case in enumerate(cases("mxnet")):
        about, path = description(case), tmp_path / f"{index}.json"
        shutil.copyfile(model_of(case), path)
        shutil.copyfile(corpus(case) / about["weights"], path.with_suffix(".params"))
        shapes = {spec["name"]: spec["shape"] for spec in about["inputs"]}
        job = {"symbol": path, "stem": tmp_path / str(index), "shapes": shapes}
        jobs.append(job | {"weights": path.with_suffix(".params"), "outputs": about["outputs"]})
    for job, (inputs, outputs) in zip(jobs, mxnet_results(jobs), strict=True):
        wanted = dict(zip(job["outputs"], outputs, strict=True)) if "outputs" in job else outputs
        assert_routes(job["symbol"], inputs, wanted, *shape_flags(inputs))


def test_the_spelling_changes_nothing(model):
    text = model.read_text()
    wanted = convert(model, model.with_suffix(".onnx"), *SHAPE).read_bytes()
    for typed in (
        "\ufeff" + text.replace("\n", "\r\n"),
        json.dumps(json.loads(text), indent="\t", sort_keys=True),
        text.replace('"param"', '"attr"').replace("(3,3)", "[3L, 3L]").replace('"False"', '"0"'),
        text.replace('"param"', '"attrs"').replace('"10"', "10").replace('"(2,2)"', "[2, 2]"),
    ):
        model.write_bytes(typed.encode())
        assert convert(model, model.with_suffix(".onnx"), *SHAPE).read_bytes() == wanted


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"op": "Convolution",', '"op" "Convolution",', "line 25, column 12"),
        (
            '"num_filter": "16"',
            '"num_filter": "17"',
            "'conv2' (Convolution): it needs 'conv2_weight'",
        ),
        ("conv3_bias", "conv9_bias", "'conv3' (Convolution): it needs 'conv9_bias', which"),
        ('"Pooling"', '"Correlation"', "Correlation"),
        ('"workspace"', '"novel"', "attribute 'novel'"),
        ("[[0, 0]", "[[999, 0]", "refers to node 999"),
    ],
)
def test_mistakes_are_located(model, old, new, message):
    model.write_text(model.read_text().replace(old, new))
    assert message in refused(model, *SHAPE)


def test_short_weights_name_the_first_layer(model):
    weights = model.with_name("det1-0001.params")
    weights.write_bytes(weights.read_bytes()[:9000])
    assert "'conv1'" in (message := refused(model, *SHAPE))
    assert "cut short" in message


def test_weights_are_found_by_prefix_unless_there_are_several_epochs(model):
    model.with_name("det2-0001.params").write_bytes(b"x")
    convert(model, model.with_suffix(".tflite"), *SHAPE)
    model.with_name("det1-0002.params").write_bytes(b"x")
    assert "several epochs" in refused(model, *SHAPE)


def test_cuts_take_mxnets_names_for_outputs(model):
    inputs = {"data": np.random.default_rng(0).normal(size=(1, 3, 24, 30)).astype(np.float32)}
    middle = run_nnferry(model, inputs, *SHAPE, "--output", "pool1_output")
    rest = run_nnferry(model, middle, "--input", "pool1", *shape_flags(middle))
    assert_close(rest, run_nnferry(model, inputs, *SHAPE))


def test_weights_given_as_the_model_point_to_the_symbol(model):
    assert "-symbol.json file" in refused(model.with_name("det1-0001.params"))


def test_a_topology_needs_a_shape_and_random_weights(model):
    model.with_name("det1-0001.params").unlink()
    assert "--shape data=1,3,224,224" in refused(model)
    assert "--random-weights" in refused(model, *SHAPE)
    assert report("convert", model, "-o", model.with_suffix(".tflite"), "--random-weights", *SHAPE)
