"""What is written for Caffe runs in OpenCV 4. test_bvlc.py runs it in BVLC Caffe."""

import pytest

from support.caffe_models import layer_types, parse_prototxt, succeeded
from support.caffe_writer_cases import FORKED, PLAIN, save, write_and_run
from support.corpus import cases, model_of, scoreboard
from support.environments import python_of
from support.measure import assert_close
from support.program import convert, nnferry, refusal


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_and_run(PLAIN | FORKED, "opencv4", tmp_path_factory.mktemp("written"))


@pytest.mark.parametrize("name", PLAIN | FORKED)
def test_opencv_runs_what_was_written_from_onnx(written, name):
    _, result, wanted = written[name]
    assert_close(succeeded(result), wanted)


def test_corpus():
    # The first has a detection head, and the second is in `make zoo` for its size.
    names = cases("caffe", "darknet", without=("caffe/yufacedetectnet-ssd", "caffe/vdsr"))
    names += ["traps/output-order", "caffe-text/Input_001"]
    scoreboard("caffe", *names, python=python_of("opencv4"))


def test_a_model_without_inputs_is_refused(tmp_path):
    source = model_of("tensorflow-text/UNIT_ConcatV2_001")
    assert "needs an input" in refusal(source, tmp_path / "m.prototxt")


@pytest.mark.parametrize("name", FORKED)
def test_summary_names_the_forks_layers(tmp_path, name):
    source = save(tmp_path / "m.onnx", *FORKED[name])
    done = nnferry("convert", source, "-o", tmp_path / "m.prototxt")
    assert f"forks of Caffe: {name.split('-')[0]}\n" in done.stdout + done.stderr


def test_upsampling_is_one_grouped_deconvolution(tmp_path):
    body = 'y = Resize <mode = "nearest"> (x, , s)'
    source = save(tmp_path / "m.onnx", body, (1, 5, 3, 4), {"s": [1.0, 1.0, 2.0, 2.0]})
    _, only = parse_prototxt(convert(source, tmp_path / "m.prototxt").read_text())["layer"]
    assert (only["type"], only["name"], only["top"]) == (["Deconvolution"], ["y"], ["y"])
    assert only["convolution_param"][0]["group"] == ["5"]


def test_a_caffe_model_comes_back_in_its_own_layers(tmp_path):
    path = convert(model_of("caffe/lenet-v1"), tmp_path / "m.prototxt")
    layers = "Input Convolution Pooling Convolution Pooling InnerProduct ReLU InnerProduct Softmax"
    assert layer_types(path) == layers.split()


def test_the_written_caffemodel_stands_alone(tmp_path):
    source = model_of("caffe/mtcnn-pnet")
    alone = convert(source, tmp_path / "m.prototxt").with_suffix(".caffemodel")
    (tmp_path / "m.prototxt").unlink()
    nnferry("verify", source, alone)


def test_refusals(tmp_path):
    source = save(tmp_path / "m.onnx", "y = Sin (x)", (1, 3), {})
    assert "Sin" in refusal(source, tmp_path / "m.prototxt")
    source = save(tmp_path / "m.onnx", "y = Relu (x)", (1, 3), {})
    assert "--shape" in refusal(source, tmp_path / "m.prototxt", "--shape", "batch,3")
    assert "NAME.prototxt" in refusal(source, tmp_path / "m.caffemodel", "--to", "caffe", status=2)
