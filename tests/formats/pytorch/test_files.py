"""Archives that several releases wrote (see data/pytorch_releases.py), whole and damaged."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert, refusal
from support.runtimes import run_file

DATA = Path(__file__).parents[2] / "data"
SOURCE = DATA / "pytorch-2.9.pt2"
MODEL, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


def assert_matches(source, converted):
    stored = np.load(source.with_suffix(".npz"))
    for x, wanted in zip(stored["inputs"], stored["outputs"], strict=True):
        assert_close(run_file(converted, {"x": x}), {"masked": wanted})


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("release", ["2.4", "2.6", "2.8", "2.9", "2.13"])
def test_matches_the_release_that_wrote_it(tmp_path, release, target):
    source = DATA / f"pytorch-{release}.pt2"
    assert_matches(source, convert(source, tmp_path / f"model.{target}"))


def rewritten(path, entry="", change=None):
    """A deflated copy in another folder. `change` alters the JSON of one entry."""
    with zipfile.ZipFile(SOURCE) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content, inner = old.read(name), name.partition("/")[2]
            if inner == entry:
                change(tree := json.loads(content))
                content = json.dumps(tree)
            new.writestr(f"other/{inner}", content)
    return path


def test_is_known_by_its_contents(tmp_path):
    assert_matches(SOURCE, convert(rewritten(tmp_path / "model.bin"), tmp_path / "model.onnx"))


def mix(weights):
    return weights["config"]["mix"]


def nodes(model):
    return model["graph_module"]["graph"]["nodes"]


def convolution(model):
    return next(node for node in nodes(model) if "conv1d" in node["target"])


def declared(model, name):
    return model["graph_module"]["graph"]["tensor_values"][name]


@pytest.mark.parametrize(
    ("entry", "change", "words"),
    [
        (
            WEIGHTS,
            lambda w: mix(w)["tensor_meta"].update(storage_offset={"as_int": 11}),
            "reaches past",
        ),
        (
            WEIGHTS,
            lambda w: mix(w)["tensor_meta"].update(storage_offset={"as_int": -1}),
            "not valid",
        ),
        (WEIGHTS, lambda w: mix(w)["tensor_meta"].update(dtype=29), "float8"),
        (WEIGHTS, lambda w: mix(w).update(use_pickle=True), "only Python can load"),
        (WEIGHTS, lambda w: mix(w).update(path_name="../gone"), "lacks its entry"),
        (WEIGHTS, lambda w: w["config"].pop("mix"), "lacks the tensor 'mix'"),
        (MODEL, lambda m: m["schema_version"].update(major=9), "version 9"),
        (MODEL, lambda m: nodes(m).reverse(), "before anything makes it"),
        (MODEL, lambda m: convolution(m).update(target="torch.ops.mine.conv.default"), "mine.conv"),
        (
            MODEL,
            lambda m: convolution(m)["inputs"].append({"name": "new", "arg": {"as_int": 1}}),
            "attribute 'new'",
        ),
        (MODEL, lambda m: declared(m, "conv1d")["sizes"][1].update(as_int=7), "the file declares"),
    ],
)
def test_damage_is_named(tmp_path, entry, change, words):
    assert words in refusal(rewritten(tmp_path / "m.pt2", entry, change), tmp_path / "m.onnx")


def test_a_cut_file_is_refused(tmp_path):
    (tmp_path / "m.pt2").write_bytes(SOURCE.read_bytes()[:-300])
    assert "zip" in refusal(tmp_path / "m.pt2", tmp_path / "m.onnx").lower()
