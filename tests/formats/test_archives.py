"""A model in a zip reads as it does unpacked."""

import shutil
import zipfile

import pytest

from support.bundles import readers, small_model
from support.program import ROOT, convert, refusal, report

DIGITS = (ROOT / "examples/digits/digits.onnx").read_bytes()


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("top", ["", "my modèle/"])
@pytest.mark.parametrize("reader", readers())
def test_every_format(reader, top, method, tmp_path):
    (folder := tmp_path / "plain").mkdir()
    model, flags = small_model(reader, folder)
    wanted = convert(model, tmp_path / "a.tflite", *flags).read_bytes()
    paths = [path for path in folder.rglob("*") if path.is_file()]
    files = {f"{top}{path.relative_to(folder)}": path.read_bytes() for path in paths}
    files |= {"README.md": b"# A model\n", "__MACOSX/._m.onnx": DIGITS, ".DS_Store": b"\0\0\0\1"}
    archive = zipped(tmp_path / "m.zip", files, method)
    shutil.rmtree(folder)
    assert convert(archive, tmp_path / "b.tflite", *flags).read_bytes() == wanted


@pytest.mark.parametrize("slash", ["/", "\\"])
@pytest.mark.parametrize("flags", [[], ["--from", "coreml"]])
def test_the_contents_of_a_package(tmp_path, slash, flags):
    package = convert(ROOT / "examples/digits/digits.onnx", tmp_path / "m.mlpackage")
    paths = [path for path in package.rglob("*") if path.is_file()]
    files = {slash.join(path.relative_to(package).parts): path.read_bytes() for path in paths}
    result = convert(zipped(tmp_path / "m.zip", files), tmp_path / "b.tflite", *flags)
    assert result.read_bytes() == convert(package, tmp_path / "a.tflite").read_bytes()


def test_one_of_several_models_is_named(tmp_path):
    archive = zipped(tmp_path / "m.zip", {"a.onnx": DIGITS, "old/b.onnx": DIGITS})
    message = refusal(archive, tmp_path / "m.tflite")
    assert f"name one of {archive}/a.onnx, {archive}/old/b.onnx" in message
    assert "No such file" in refusal(archive / "c.onnx", tmp_path / "m.tflite")
    convert(archive / "old/b.onnx", tmp_path / "m.tflite")
    convert(archive / "old", tmp_path / "m.tflite")
    assert "is an input" in refusal(archive / "a.onnx", archive, "--to", "onnx")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "an empty zip archive"),
        ({"notes.txt": b"hello", "empty": b""}, "holds no model"),
        ({"all/inner.zip": b"PK\5\6" + bytes(18)}, "holds another, 'inner.zip'"),
        ({"../m.onnx": DIGITS, "m.onnx": DIGITS}, "several things under the name"),
        ({"a": b"1", "a/b.onnx": DIGITS}, "several things under the name"),
        ({"a/b.onnx": DIGITS, "a": b"1"}, "several things under the name"),
        ({"a/" * 20000 + "m.onnx": DIGITS}, "more than 32 folders"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, files, cause):
    message = refusal(zipped(tmp_path / "m.zip", files), tmp_path / "m.tflite")
    assert "m.zip" in message
    assert cause in message


def test_a_damaged_entry_is_refused(tmp_path):
    archive = zipped(tmp_path / "m.zip", {"m.onnx": DIGITS}, zipfile.ZIP_STORED)
    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    archive.write_bytes(damaged)
    assert "'m.onnx' is corrupt" in refusal(archive, tmp_path / "m.tflite")


def keras_pair():
    with zipfile.ZipFile(ROOT / "tests/data/keras-releases.zip") as releases:
        names = ("model.json", "model.h5")
        return [releases.read(f"1.2.2-theano/{name}") for name in names]


@pytest.mark.parametrize(
    "names",
    [("final.h5", "old/a.hdf5"), ("a.h5", "b.hdf5"), ("a.h5", "b.onnx"), ("a/m.json", "b/m.h5")],
)
def test_no_model_is_preferred_for_its_ending(tmp_path, names):
    graph, weights = keras_pair()
    contents = {"json": graph, "onnx": DIGITS}
    files = {name: contents.get(name.split(".")[1], weights) for name in names}
    assert "several models" in refusal(zipped(tmp_path / "m.zip", files), tmp_path / "m.tflite")


def test_weights_beside_a_graph_belong_to_it(tmp_path):
    graph, weights = keras_pair()
    archive = zipped(tmp_path / "m.zip", {"net.json": graph, "model.weights.h5": weights})
    assert report("inspect", archive)["notices"][0].endswith("m.zip/net.json")
    (tmp_path / "net.json").write_bytes(graph)
    flags = ["--weights", archive / "model.weights.h5"]
    apart = convert(tmp_path / "net.json", tmp_path / "a.onnx", *flags)
    assert apart.read_bytes() == convert(archive, tmp_path / "b.onnx").read_bytes()


def test_settings_are_no_model(tmp_path):
    archive = zipped(tmp_path / "m.zip", {"config.json": b'{"lr": 1}', "m.onnx": DIGITS})
    assert report("inspect", archive)["format"] == "onnx"


def test_a_link_is_named(tmp_path):
    link = zipfile.ZipInfo("m.onnx")
    link.external_attr = 0o120777 << 16
    archive = zipped(tmp_path / "m.zip", {link: b"../blobs/0"})
    assert "'m.onnx' is only a link" in refusal(archive, tmp_path / "m.tflite")


def test_steps_out_of_the_archive_are_dropped(tmp_path):
    archive = zipped(tmp_path / "m.zip", {"../../runs/m.onnx": DIGITS})
    assert report("inspect", archive)["notices"][0].endswith("m.zip/runs/m.onnx")


@pytest.mark.parametrize("name", ["m.zip", "download"])
@pytest.mark.parametrize("top", ["", "model/"])
def test_a_keras_archive_under_another_name(tmp_path, name, top):
    graph, weights = keras_pair()
    files = {"metadata.json": b'{"keras_version": "1.2.2"}', "config.json": graph}
    files["model.weights.h5"] = weights
    whole = convert(zipped(tmp_path / "m.keras", files), tmp_path / "a.onnx")
    archive = zipped(tmp_path / name, {top + path: content for path, content in files.items()})
    assert convert(archive, tmp_path / "b.onnx").read_bytes() == whole.read_bytes()
