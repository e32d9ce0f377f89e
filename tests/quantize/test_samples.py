"""Where calibration data comes from, and what is said about bad data."""

import struct
import zlib

import numpy as np
import pytest

from support.onnx_models import OnnxGraph
from support.program import nnferry, refusal, report


def write_png(path, pixels):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(np.uint8).tobytes() for row in pixels))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def echo(folder, *shape):
    graph = OnnxGraph()
    return graph.save(folder / "echo.onnx", graph.Add(graph.input(*shape), 0.5))


def seen(model, image, *flags):
    nnferry("run", model, "--data", image, "-o", model.with_suffix(".npy"), *flags)
    return np.load(model.with_suffix(".npy")) - 0.5


def test_an_image_is_scaled_and_laid_out_for_the_model(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3))
    image = write_png(tmp_path / "photo.png", pixels)
    np.testing.assert_array_equal(seen(echo(tmp_path, 1, 5, 7, 3), image), pixels[None])
    got = seen(echo(tmp_path, 1, 3, 5, 7), image, "--bgr", "--mean", "[1, 2, 3]", "--std", "2,4,8")
    wanted = (pixels[..., ::-1] - [1, 2, 3]) / [2, 4, 8]
    np.testing.assert_allclose(got, wanted.transpose(2, 0, 1)[None], atol=1e-5)
    grey = seen(echo(tmp_path, 1, 1, 5, 7), image)
    np.testing.assert_allclose(grey[0, 0], pixels @ [0.299, 0.587, 0.114], atol=2)


def test_shrinking_an_image_averages_its_pixels(tmp_path):
    stripes = np.broadcast_to(255 * (np.arange(60) % 3 == 0)[None, :, None], (40, 60, 3))
    got = seen(echo(tmp_path, 1, 3, 5, 5), write_png(tmp_path / "stripes.png", stripes))
    np.testing.assert_allclose(got, 85, atol=8)


def test_a_folder_of_images_calibrates(tmp_path):
    model, folder = echo(tmp_path, 1, 3, 6, 6), tmp_path / "photos"
    write_png(folder / "dark" / "a.png", np.full((9, 8, 3), 20))
    write_png(folder / "B.PNG", np.full((4, 5, 3), 220))
    (folder / "labels.txt").write_text("dark\n")
    flags = ("--quantize", "int8", "--calibrate", folder, "--mean", 120, "--std", 50)
    said = report("convert", model, "-o", tmp_path / "m.tflite", *flags, "--io-type", "int8")
    assert said["quantization"]["samples"] == 2
    assert said["inputs"][0]["scale"] == pytest.approx(4 / 255, rel=1e-4)
    (folder / "torn.png").write_bytes((folder / "B.PNG").read_bytes()[:45])
    assert "torn.png" in refusal(model, tmp_path / "n.tflite", *flags)


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (np.zeros((4, 6, 5, 3), np.float32), "channels last"),
        (np.zeros((4, 3, 6, 6), np.float32), "float32[4, 3, 6, 6]"),
        (np.zeros((4, 3, 6, 5), np.uint8), "uint8"),
        (np.zeros((0, 3, 6, 5), np.float32), "not enough"),
        (np.full((2, 1, 3, 6, 5), np.nan), "NaN"),
    ],
)
def test_bad_samples_are_named(samples, words, tmp_path):
    np.save(tmp_path / "samples.npy", samples)
    flags = ("--quantize", "int8", "--calibrate", tmp_path / "samples.npy")
    assert words in refusal(echo(tmp_path, 1, 3, 6, 5), tmp_path / "m.tflite", *flags)


def test_flags_for_images_need_images(tmp_path):
    model, samples = echo(tmp_path, 1, 3, 6, 5), tmp_path / "samples.npy"
    np.save(samples, np.ones((2, 3, 6, 5), np.float32))
    flags = ("--quantize", "int8", "--calibrate")
    assert "for images" in refusal(model, tmp_path / "m.onnx", *flags, samples, "--bgr", status=2)
    (tmp_path / "empty").mkdir()
    assert "no images" in refusal(model, tmp_path / "m.onnx", *flags, tmp_path / "empty")
