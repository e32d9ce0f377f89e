"""What a file or a command says is followed, or refused by name."""

import struct
import zlib

import numpy as np
import onnx
import pytest

from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.runtimes import assert_converts


@pytest.fixture
def dense(tmp_path):
    graph = OnnxGraph()
    return graph.save(tmp_path / "s.onnx", graph.MatMul(graph.input(1, 400), graph.weight(400, 2)))


def test_a_second_output_is_wrong_usage(dense, tmp_path):
    assert "twice" in refusal(dense, tmp_path / "a.tflite", "-o", tmp_path / "b.tflite", status=2)


def test_a_flipped_bit_in_a_stored_zip_entry(dense, tmp_path):
    np.savez(data := tmp_path / "in.npz", x=np.ones((1, 400), np.float32))
    content = bytearray(data.read_bytes())
    content[1000] ^= 1
    data.write_bytes(content)
    assert "corrupt" in refusal(dense, tmp_path / "m.tflite", "--data", data)
    convert(dense, tmp_path / "m.tflite", "--data", data, "--no-verify")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_labels_that_are_not_utf8(encoding, dense, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("tea\ncafé\n", encoding)
    assert "UTF-8" in refusal(dense, tmp_path / "m.mlpackage", "--labels", labels)


@pytest.mark.parametrize("text", ["\ufefftea\r\ncafé\r\n", "tea\rcafé", "tea \ncafé\t\n \n"])
def test_labels_as_people_save_them(text, dense, tmp_path):
    def package_with(labels):
        (tmp_path / "labels.txt").write_bytes(labels.encode())
        package = convert(dense, tmp_path / "m.mlpackage", "--labels", tmp_path / "labels.txt")
        return next(package.rglob("model.mlmodel")).read_bytes()

    assert package_with(text) == package_with("tea\ncafé\n")


@pytest.mark.parametrize("name", ["m.prototxt", "m.cfg", "m.json", "m.pbtxt", "m.nnf"])
def test_a_model_in_utf16(name, tmp_path):
    (tmp_path / name).write_text('name: "net"\n', "utf-16")
    assert "UTF-16" in refusal(tmp_path / name, tmp_path / "m.onnx")


def test_external_data_in_a_cache_of_links(dense, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    onnx.save(onnx.load(dense), blobs / "m.onnx", save_as_external_data=True, location="m.data")
    for name, blob in ("m.onnx", "1a"), ("m.data", "2b"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    x = {"x": np.ones((1, 400), np.float32)}
    assert str(run_nnferry(snapshot / "m.onnx", x)) == str(run_nnferry(dense, x))
    (snapshot / "m.data").unlink()
    (snapshot / "m.data").symlink_to((blobs / "2b").rename(tmp_path / "elsewhere"))
    assert "outside" in refusal(snapshot / "m.onnx", tmp_path / "m.tflite")


def png(pixels, orientation):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBBBB", *pixels.shape[::-1], 8, 0, 0, 0, 0)),
            chunk(
                b"eXIf", b"II*\0" + struct.pack("<IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
            ),
            chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))),
            chunk(b"IEND", b""),
        ]
    )


@pytest.mark.parametrize(
    ("orientation", "turn"),
    enumerate(
        [
            np.copy,
            np.fliplr,
            np.flip,
            np.flipud,
            np.transpose,
            lambda a: np.rot90(a, -1),
            lambda a: np.flip(a).T,
            np.rot90,
        ],
        1,
    ),
)
def test_a_picture_is_turned_upright(orientation, turn, tmp_path):
    pixels = np.arange(30, dtype=np.uint8).reshape(5, 6)
    (tmp_path / "p.png").write_bytes(png(pixels, orientation))
    graph = OnnxGraph()
    source = graph.save(tmp_path / "s.onnx", graph.Neg(graph.input(1, 1, *turn(pixels).shape)))
    nnferry("run", source, "--data", tmp_path / "p.png", "-o", tmp_path / "y.npy")
    assert np.array_equal(-np.load(tmp_path / "y.npy")[0, 0], turn(pixels))


def test_another_shape_for_a_tflite_file_with_frozen_sizes(tmp_path):
    graph = OnnxGraph()
    x = graph.input(1, "h", "w", 2, value=np.zeros((1, 4, 4, 2), np.float32))
    source = graph.save(
        tmp_path / "s.onnx", graph.Reshape(graph.Resize(x, None, [1.0, 2.0, 2.0, 1.0]), [1, -1, 2])
    )
    frozen = convert(source, tmp_path / "frozen.tflite", "--shape", "1,4,4,2")
    assert "fixes its sizes" in refusal(frozen, tmp_path / "m.onnx", "--shape", "1,6,8,2")


def test_an_undeclared_custom_operator_is_refused_for_onnx(tmp_path):
    text = 'nnf 1\ninput x: float32[2]\ny: float32[2] = Custom(x, text="Mystery")\noutput y\n'
    (source := tmp_path / "m.nnf").write_text(text)
    assert "Mystery" in refusal(convert(source, tmp_path / "m.tflite"), tmp_path / "m.onnx")


def test_the_flags_that_a_refusal_names_work(tmp_path):
    graph = OnnxGraph()
    x = graph.input("n", 3, value=np.ones((2, 3), np.float32))
    source = graph.save(tmp_path / "s.onnx", graph.Relu(x))
    advice = refusal(source, tmp_path / "m.prototxt").partition("It converts with ")[2]
    assert report("convert", source, "-o", tmp_path / "m.prototxt", *advice.split()[:2])


def test_no_shape_is_offered_for_a_size_that_depends_on_the_data(tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "s.onnx", graph.Cast(graph.NonZero(graph.input(4)), to=1))
    for name in "m.c", "m.prototxt":
        assert "--shape" not in refusal(source, tmp_path / name)


def test_a_long_name_does_not_make_a_caffemodel_text(tmp_path):
    graph = OnnxGraph()
    model = graph.model(graph.MatMul(graph.input(1, 4), graph.weight(4, 2)))
    model.graph.name = "n" * 5000
    onnx.save(model, source := tmp_path / "s.onnx")
    assert_converts(source, tmp_path / "m.prototxt", graph.feeds)
