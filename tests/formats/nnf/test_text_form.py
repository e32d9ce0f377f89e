"""The text form: the stored version 1 file, round trips, flags and messages."""

import re
import shutil

import numpy as np
import pytest

from support.program import ROOT, convert, nnferry, refusal, run_nnferry

VERSION_1 = ROOT / "tests" / "data" / "version1.nnf"
IMAGE = np.random.default_rng(0).normal(size=(3, 2, 4, 4)).astype(np.float32)
CHAIN = """nnf 1
input x: float32[n, 6]
a: float32[n, 6] = Negate(x)
b: float32[2 * n, 3] = Reshape(a, shape=[2 * n, 3])
c = Abs(b)
output c as y
"""


def written(folder, text):
    path = folder / "typed.nnf"
    path.write_text(text)
    return path


def check_version_1(model):
    inputs = {"arr_0": IMAGE, "arr_1": np.array(True), "arr_2": np.array([4])}
    outputs = run_nnferry(model, inputs)
    image = np.maximum(IMAGE[:, :, ::2, ::2] * np.float32([1, 2])[:, None, None], 0)
    sums = image[..., [0, 0, 1]].sum(axis=(1, 3), keepdims=True)
    expected = {
        "output": image.transpose(0, 2, 3, 1).reshape(6, 4) @ np.arange(20.0).reshape(4, 5),
        "sums (quantized)": np.rint(sums * 2) + 128,
        "hits": np.zeros((1, 0)),
        "read": [4],
        "steps": [0, 1, 2, 3],
        "chosen": -np.einsum("...ii", IMAGE),
        "rounds": 3,
        "weights": [[1, 1, 2, 2], [3, 3, 4, 4]],
        "wide": np.float16([0.5, -2, 1e-3]),
        "odd": [np.inf, -np.inf, np.nan],
        "huge": 2.0**64,
        "truths": [1, 0],
    }
    assert list(outputs) == list(expected)
    for name, value in expected.items():
        assert outputs[name].shape == np.shape(value), name
        np.testing.assert_allclose(outputs[name].astype(float), value, rtol=1e-5, err_msg=name)


def test_version_1_keeps_its_meaning():
    check_version_1(VERSION_1)


def test_every_construct_survives_writing(tmp_path):
    copy = convert(VERSION_1, tmp_path / "copy.nnf", "--no-verify")
    check_version_1(copy)
    text = copy.read_text(encoding="utf-8")
    for kept in (
        'graph "every construct"',
        r'metadata author = "café \"quoted\"\n"',
        r'metadata "raw bytes"(format=tflite) = "\x00\xff"',
        r'input "flag/\xff:0": bool[]',
        'from conv1(Conv), "bn/1"(_)',
        "(low=0, high=64)",
        r'payload="\x00\x01"',
    ):
        assert kept in text


def test_examples_in_the_manual_are_read(tmp_path):
    examples = re.findall(r"```nnf\n(.*?)```", (ROOT / "docs/formats/nnf.md").read_text(), re.S)
    assert examples
    for example in examples:
        convert(written(tmp_path, example), tmp_path / "copy.nnf")
    assert not (tmp_path / "copy.nnf.safetensors").exists()


def test_shape_replaces_a_symbol_everywhere(tmp_path):
    text = convert(written(tmp_path, CHAIN), tmp_path / "m.nnf", "--shape", "4,6").read_text()
    assert "shape=[8, 3]" in text
    assert "symbol" not in text


def test_input_and_output_cut_the_graph(tmp_path):
    a = IMAGE.reshape(-1, 6)
    outputs = run_nnferry(written(tmp_path, CHAIN), {"a": a}, "--input", "a", "--output", "b")
    np.testing.assert_array_equal(outputs["b"], a.reshape(-1, 3))


def test_stored_tensors_are_looked_for_beside_the_text(tmp_path):
    alone = shutil.copy(VERSION_1, tmp_path)
    assert "version1.nnf.safetensors, which is missing" in refusal(alone, tmp_path / "m.nnf")
    weights = f"{VERSION_1}.safetensors"
    nnferry("convert", alone, "--weights", weights, "--no-verify", "-o", tmp_path / "m.nnf")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nnf 1", "nnf 3", "version 3"),
        ("Abs", "Abz", "line 5, column 5: expected the name of an operator"),
        ("Abs(b)", "Abs(d)", "line 5, column 9: 'd' is not defined"),
        ("c = ", "a = ", "'a' is defined twice"),
        ("c = ", "c, d = ", "line 5, column 1"),
        ("shape=", "size=", "line 4, column 35: expected shape"),
        ("=[2 * n", "=[2 * m", "no tensor has a size called 'm'"),
        ("a: float32[n, 6]", "a: float32[n, 7]", "is declared as float32[n, 7]"),
        ("a: float32", "a: int32", "is declared as int32"),
        ("c = ", "constant k: int8 = 128 c = ", "128 is not between -128 and 127"),
        ("c = ", "constant k: int8[3] = [1, 2] c = ", "don't fit a constant of shape [3]"),
        ("=[2 * n", "=[" + "(" * 999, "nested too deeply"),
        ("output c as y", "", "no outputs"),
    ],
    ids=lambda text: text[:16],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    assert message in refusal(written(tmp_path, CHAIN.replace(old, new)), tmp_path / "m.nnf")
