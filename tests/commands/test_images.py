"""--image: the result takes pixels, and gives what the source gives for the scaled ones."""

import numpy as np
import pytest

from support.generated_c import run_c
from support.measure import assert_close, error
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.runtimes import load_tflite, onnx_operators, run_file, run_onnx, tflite_operators

MEAN, STD = np.float32([104, 117, 123.5]), np.float32([57, 60, 70])
SCALING = ("--image", "x", "--mean", "104,117,123.5", "--std", "57,60,70")
PIXELS = np.random.default_rng(1).integers(0, 256, (16, 1, 6, 7, 3), np.uint8)


def scaled(pixels, is_bgr=False):
    return np.moveaxis(((pixels[..., ::-1] if is_bgr else pixels) - MEAN) / STD, -1, -3).copy()


def network(folder, pad=1):
    g = OnnxGraph()
    y = g.Conv(g.input(1, 3, 6, 7), g.weight(8, 3, 3, 2), g.weight(8), pads=[pad] * 4)
    return g.save(folder / "m.onnx", g.Flatten(g.GlobalAveragePool(g.Relu(y))))


def run_any(path, inputs):
    return run_c(path, inputs) if path.suffix == ".c" else run_file(path, inputs)


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c", "circle", "nnf"])
@pytest.mark.parametrize("is_bgr", [False, True])
def test_pixels_give_the_sources_numbers(tmp_path, ending, is_bgr):
    source = network(tmp_path)
    result = convert(source, tmp_path / f"r.{ending}", *SCALING, *["--bgr"] * is_bgr)
    wanted = run_onnx(source, {"x": scaled(PIXELS[0], is_bgr)})
    assert_close(run_any(result, {"x": PIXELS[0]}), wanted)


@pytest.mark.parametrize(("pad", "front"), [(0, ["CAST"]), (1, ["CAST", "SUB"])])
def test_the_first_layer_takes_in_what_it_exactly_can(tmp_path, pad, front):
    source = network(tmp_path, pad)
    result = convert(source, tmp_path / "r.tflite", *SCALING, "--bgr")
    assert tflite_operators(result)[: len(front) + 1] in ([*front, "CONV_2D"], [*front, "PAD"])
    wanted = run_onnx(source, {"x": scaled(PIXELS[0], True)})
    assert_close(run_file(result, {"x": PIXELS[0]}), wanted)


def test_caffe_has_only_floats_and_keeps_its_order_of_axes(tmp_path):
    source = network(tmp_path)
    result = convert(source, tmp_path / "r.prototxt", *SCALING, "--bgr")
    got = run_nnferry(result, {"x": np.float32(PIXELS[0].transpose(0, 3, 1, 2))})
    assert_close(got, run_onnx(source, {"x": scaled(PIXELS[0], True)}))


@pytest.mark.parametrize(
    ("shape", "pixels"),
    [((3, 5, 6), (5, 6, 3)), ((2, 5, 6, 4), (2, 5, 6, 4)), ((2, 1, 5, 6), (2, 5, 6, 1))],
)
def test_other_shapes_of_images(tmp_path, shape, pixels):
    g = OnnxGraph()
    source = g.save(tmp_path / "m.onnx", g.Tanh(g.input(*shape)))
    given = np.random.default_rng(0).integers(0, 256, pixels, np.uint8)
    result = convert(source, tmp_path / "r.tflite", "--image", "x", "--mean", 99, "--std", 80)
    arranged = given if shape == pixels else np.moveaxis(given, -1, -3)
    assert_close(run_file(result, {"x": given}), [np.tanh((np.float32(arranged) - 99) / 80)])


@pytest.mark.parametrize("ending", ["tflite", "onnx", "c"])
@pytest.mark.parametrize("samples", ["pixels", "scaled"])
def test_a_quantized_model_takes_pixels_without_floats(tmp_path, ending, samples):
    source, result = network(tmp_path), tmp_path / f"r.{ending}"
    np.save(tmp_path / "s.npy", PIXELS if samples == "pixels" else scaled(PIXELS, True))
    flags = ("--bgr", "--quantize", "int8", "--calibrate", tmp_path / "s.npy")
    found = report("convert", source, "-o", result, *SCALING, *flags)
    assert found["quantization"]["float_layers"] == []
    (got,) = run_any(result, {"x": PIXELS[0]}).values()
    (wanted,) = run_onnx(source, {"x": scaled(PIXELS[0], True)}).values()
    assert error(got, wanted) < 0.03
    if ending == "tflite":
        tensors = load_tflite(result, reference_kernels=True).get_tensor_details()
        assert [t["name"] for t in tensors if t["dtype"] == np.float32] == [
            found["outputs"][0]["name"]
        ]
    if ending == "onnx":
        assert "Cast" not in onnx_operators(result)


def test_samples_that_no_pixels_give_are_refused(tmp_path):
    np.save(tmp_path / "s.npy", np.float32(np.moveaxis(PIXELS, -1, -3)))
    flags = ("--quantize", "int8", "--calibrate", tmp_path / "s.npy")
    assert "no pixel" in refusal(network(tmp_path), tmp_path / "r.tflite", *SCALING, *flags)


def test_a_source_in_int8_only_shifts_its_pixels(tmp_path):
    np.save(tmp_path / "s.npy", np.float32(np.moveaxis(PIXELS, -1, -3)) / 255)
    flags = ("--quantize", "int8", "--calibrate", tmp_path / "s.npy", "--io-type", "int8")
    source = convert(network(tmp_path), tmp_path / "m.tflite", *flags, "--io-layout", "nhwc")
    result = convert(source, tmp_path / "r.tflite", "--image", "x", "--std", 255)
    assert tflite_operators(result) == ["QUANTIZE", *tflite_operators(source)]
    wanted = run_file(source, {"x": np.int8(PIXELS[0] - np.int16(128))})
    assert_close(run_file(result, {"x": PIXELS[0]}), wanted)


def caffe_net(folder, transform):
    text = f"""layer {{ name: "x" type: "MemoryData" top: "x" top: "label"
        memory_data_param {{ batch_size: 1 channels: 3 height: 6 width: 7 }}
        transform_param {{ {transform} }} }}
        layer {{ name: "y" type: "TanH" bottom: "x" top: "y" }}"""
    (folder / "m.prototxt").write_text(text)
    return folder / "m.prototxt"


def test_what_the_source_declares_is_the_default(tmp_path):
    source = caffe_net(tmp_path, "scale: 0.02 mean_value: 104 mean_value: 117 mean_value: 123.5")
    wanted = np.tanh(np.moveaxis(PIXELS[0][..., ::-1] - MEAN, -1, 1) * np.float32(0.02))
    for start in (source, convert(source, tmp_path / "between.onnx")):
        result = convert(start, tmp_path / "r.tflite", "--image", "x")
        assert_close(run_file(result, {"x": PIXELS[0]}), [wanted])
    again = convert(result, tmp_path / "again.onnx", "--image", "x")
    assert_close(run_file(again, {"x": PIXELS[0]}), [wanted])
    swapped = convert(source, tmp_path / "swapped.onnx", "--image", "x", "--bgr")
    assert_close(run_file(swapped, {"x": PIXELS[0]}), [wanted])
    other = convert(source, tmp_path / "other.onnx", "--image", "x", "--std", 255)
    assert_close(
        run_file(other, {"x": PIXELS[0]}),
        [np.tanh(np.float32(np.moveaxis(PIXELS[0], -1, 1)) / 255)],
    )


def test_pixels_are_not_scaled_twice(tmp_path):
    result = convert(network(tmp_path), tmp_path / "r.tflite", *SCALING)
    assert "takes pixels already" in refusal(result, tmp_path / "again.onnx", *SCALING)


def test_the_gpu_takes_floats(tmp_path):
    source = network(tmp_path)
    result = convert(source, tmp_path / "r.tflite", *SCALING, "--profile", "gpu")
    wanted = run_onnx(source, {"x": scaled(PIXELS[0])})
    assert_close(run_file(result, {"x": np.float32(PIXELS[0])}), wanted)


def test_a_result_is_verified_against_its_source(tmp_path):
    source = network(tmp_path)
    result = convert(source, tmp_path / "r.tflite", *SCALING)
    nnferry("verify", source, result, *SCALING)
    nnferry("verify", source, result, *SCALING, "--bgr", status=3)
    assert "--image" in nnferry("verify", source, result, status=1).stderr


def test_a_mean_image_is_not_guessed(tmp_path):
    source = caffe_net(tmp_path, 'mean_file: "mean.binaryproto"')
    assert "mean.binaryproto" in refusal(source, tmp_path / "r.onnx", "--image", "x")


def test_wrong_requests(tmp_path):
    source, result = network(tmp_path), tmp_path / "r.tflite"
    assert "no input" in refusal(source, result, "--image", "y", status=2)
    assert "--image" in refusal(source, result, "--mean", 3, status=2)
    assert "both" in refusal(source, result, "--image", "x", "--retype", "x=int32", status=2)
    assert "one pair" in refusal(source, result, *SCALING, "--image-scale", 2, status=2)
    g = OnnxGraph()
    sound = g.save(tmp_path / "sound.onnx", g.Tanh(g.input(2, 9, 5, 6)))
    assert "channels" in refusal(sound, result, "--image", "x")
