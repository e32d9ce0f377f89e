"""TorchScript archives of several releases (see data/torchscript_releases.py), and made-up ones."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.corpus import scoreboard
from support.measure import assert_close
from support.program import convert, refusal, report, run_nnferry
from support.runtimes import run_file
from support.torchscript_files import module_file

DATA = Path(__file__).parents[2] / "data"
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


@pytest.mark.parametrize("form", ["traced.pt", "scripted.pt", "mobile.ptl"])
@pytest.mark.parametrize("release", ["1.8", "2.6"])
def test_matches_the_release_that_wrote_it(tmp_path, release, form):
    with zipfile.ZipFile(DATA / f"torchscript-{release}.zip") as archive:
        source = tmp_path / "model.bin"
        source.write_bytes(archive.read(form))
        stored = dict(np.load(io.BytesIO(archive.read(f"{form}.npz"))))
    assert (b"prepacked.conv2d_clamp_run" in source.read_bytes()) == (form == "mobile.ptl")
    x = stored.pop("x")
    for target in ("onnx", "tflite"):
        result = convert(source, tmp_path / f"model.{target}", "--shape", "2,3,6,8")
        (name,) = (each["name"] for each in report("inspect", result)["inputs"])
        assert_close(list(run_file(result, {name: x}).values()), list(stored.values()))


@pytest.mark.parametrize(
    "target", ["run", "tflite", "onnx", pytest.param("c", marks=pytest.mark.zoo)]
)
def test_published_models(target):
    scoreboard(target, "torchscript")


@pytest.mark.parametrize(
    ("version", "quotient", "filled"),
    [(3, np.trunc, "f4"), (4, np.array, "f4"), (5, np.array, "i8")],
)
def test_operators_mean_what_they_did_in_the_version_of_the_file(
    tmp_path, version, quotient, filled
):
    body = "return (torch.to(torch.div(torch.to(x, 4), 2), 6), torch.full([1], 7))"
    got = run_nnferry(module_file(tmp_path, body, version), {"x": X}, "--shape", "2,3")
    assert_close(list(got.values()), [quotient(X / 2), np.array([7], filled)])


def test_an_operator_of_another_library_can_be_defined(tmp_path):
    source = module_file(tmp_path, "a, b = ops.mine.split(x, 1.5)\nreturn torch.sub(a, b)")
    assert "mine.split: 1 node" in refusal(source, tmp_path / "m.onnx", "--shape", "2,3")
    (tmp_path / "split.nnf").write_text(
        'nnf 1\ninput x: float32\ninput "1": float32\n'
        'a = Multiply(x, "1")\nb = Abs(x)\noutput a\noutput b\n'
    )
    flags = ["--shape", "2,3", "--define", f"mine.split={tmp_path}/split.nnf"]
    assert_close(run_nnferry(source, {"x": X}, *flags), {"output": X * 1.5 - abs(X)})


ITSELF = b"}X\x01\x00\x00\x00a]q\x00h\x00as"
DOUBLING = "a = {}\nwhile True:\n  a = torch.add(a, a)"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"body": "while True:\n  pass"}, "runs for too long"),
        ({"body": "for i in range(1000000000):\n  x = torch.neg(x)"}, "runs for too long"),
        ({"body": DOUBLING.format("[1]")}, "runs for too long"),
        ({"body": DOUBLING.format("'a'")}, "runs for too long"),
        ({"body": "return torch.unbind(torch.expand(x, [2000000000, 2, 3]))"}, "runs for too long"),
        ({"body": "a = x\nfor i in range(99):\n  a = (a, a)\nreturn a"}, "runs for too long"),
        ({"body": "return (self).forward(x)"}, "nested too deeply"),
        ({"body": "a = []\ntorch.append(a, a)\nreturn a"}, "nested too deeply"),
        ({"body": "return " + "[" * 100_000}, "nested too deeply"),
        ({"body": "return x", "attributes": ITSELF}, "nested too deeply"),
        ({"body": "return x", "attributes": b"}X\x01\x00\x00\x00acos\nsystem\n)Rs"}, "'os.system'"),
        ({"body": "return __import__('os')"}, "aten.__import__"),
        ({"body": "return x + 1"}, "'code/__torch__.py': line 3, column 14"),
        ({"body": "return CONSTANTS.c3"}, "CONSTANTS.c3, which the archive lacks"),
        ({"body": "return self.weight"}, "'weight' that isn't there"),
        ({"body": "return __torch__.gone(x)"}, "'__torch__.gone', which the archive lacks"),
        ({"body": "return torch.relu(x, new=1)"}, "attribute 'new'"),
        ({"body": "return torch.matmul(x, x)"}, "node 'matmul' (aten.matmul)"),
        ({"body": "return x", "entries": {"byteorder": "big"}}, "big-endian"),
        ({"body": "return x", "entries": {"model.json": "{}"}}, "PyTorch 1.2 or earlier"),
    ],
)
def test_bad_modules_are_named(tmp_path, settings, words):
    assert words in refusal(
        module_file(tmp_path, **settings), tmp_path / "m.onnx", "--shape", "2,3"
    )


def test_code_that_is_never_called_is_not_in_the_way(tmp_path):
    source = module_file(tmp_path, "return torch.neg(x)", more="  def other(self):\n    1 + 1\n")
    assert_close(run_nnferry(source, {"x": X}, "--shape", "2,3"), {"output": -X})


@pytest.mark.parametrize("flags", [[], ["--from", "torchscript"]])
def test_a_checkpoint_has_no_graph(tmp_path, flags):
    with zipfile.ZipFile(tmp_path / "zipped.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}, 2))
    (tmp_path / "legacy.pt").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2))
    for name in ("zipped.pth", "legacy.pt"):
        message = refusal(tmp_path / name, tmp_path / "m.onnx", *flags)
        assert "weights but no graph" in message
        assert "torch.export.save" in message
