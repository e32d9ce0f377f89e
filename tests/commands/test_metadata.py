"""Metadata between every two formats that hold it, as each format's own tools read it."""

import ast
import json
import re
import zipfile

import numpy as np
import onnx
import pytest

from support.generated_c import call
from support.mediapipe_tasks import ask_mediapipe
from support.onnx_models import OnnxGraph
from support.program import convert, refusal, report
from support.tflite_models import parsed

pytestmark = pytest.mark.frameworks

HOSTILE = '*/ "); exit(7); """ \\ ??/ \n#error\r\n é 猫 \u2028 %s {x} \x1b[2J\\'
LABELS = ["tench, Tinca", 'a "b" \\', "猫 */", "", "??/"]
FIELDS = {
    "description": f"About {HOSTILE}",
    "author": "Åsa",
    "license": "AGPL-3.0",
    "version": "8.1",
}
FREE = {"stride": "32", f"key {HOSTILE}": HOSTILE}
SCALING = {"mean": [127.5], "std": [64], "bgr": False}
HOLDERS = ["onnx", "tflite", "circle", "mlpackage", "nnf"]


def classifier(folder, entries=None, doc_string=""):
    g = OnnxGraph()
    y = g.Conv(g.Transpose(g.input(1, 6, 7, 3), perm=[0, 3, 1, 2]), g.weight(5, 3, 3, 3))
    model = g.model(g.Softmax(g.Flatten(g.GlobalAveragePool(y)), name="scores"))
    onnx.helper.set_model_props(model, entries or {})
    model.doc_string = doc_string
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """By the endings of a source and of a target."""
    folder = tmp_path_factory.mktemp("routes")
    meanings = {"class_labels": json.dumps(LABELS), "image:x": json.dumps(SCALING)}
    start = classifier(folder, FIELDS | FREE | meanings)
    made = {}
    for first in HOLDERS:
        source = convert(start, folder / f"from.{first}")
        for ending in [*HOLDERS, "c"]:
            made[first, ending] = convert(source, folder / f"{first}.{ending}")
        made[first, "py"] = convert(source, folder / f"{first}.py", "--to", "pytorch")
    return made


def assert_whole(entries, labels=None):
    entries = dict(entries)
    assert (labels or json.loads(entries.pop("class_labels"))) == LABELS
    assert json.loads(entries.pop("image:x")) == SCALING
    assert entries == FIELDS | FREE


@pytest.mark.parametrize("first", HOLDERS)
def test_onnx_and_the_text_form(routes, first):
    model = onnx.load(routes[first, "onnx"])
    assert_whole({entry.key: entry.value for entry in model.metadata_props})
    assert model.doc_string == FIELDS["description"]
    for ending in ("nnf", "circle"):
        assert_whole(report("inspect", routes[first, ending])["metadata"])


@pytest.mark.parametrize("first", HOLDERS)
def test_core_ml(routes, first):
    import coremltools

    found = coremltools.utils.load_spec(str(routes[first, "mlpackage"])).description.metadata
    own = (found.shortDescription, found.author, found.license, found.versionString)
    assert own == tuple(FIELDS.values())
    assert_whole({k: v for k, v in found.userDefined.items() if k != "nnferry.interface"})


def test_tflite(routes):
    paths = [routes[first, "tflite"] for first in HOLDERS]
    for path, found in zip(paths, ask_mediapipe(*(("describe", p) for p in paths)), strict=True):
        assert {key: found[key] for key in FIELDS} == FIELDS
        (interface,) = found["subgraph_metadata"]
        (step,) = interface["input_tensor_metadata"][0]["process_units"]
        assert step["options"] == {"mean": [127.5], "std": [64]}
        (file,) = interface["output_tensor_metadata"][0]["associated_files"]
        assert found["files"][file["name"]].split("\n")[:-1] == LABELS
        model = parsed(path)
        entries = {e.name.decode(): bytes(model.buffers[e.buffer].data) for e in model.metadata}
        assert {key: entries[key].decode() for key in FREE} == FREE


@pytest.mark.parametrize("first", HOLDERS)
def test_python_source(routes, first):
    statements = ast.parse(routes[first, "py"].read_text()).body
    values = {s.targets[0].id: s.value for s in statements if isinstance(s, ast.Assign)}
    assert_whole(ast.literal_eval(values["METADATA"]), ast.literal_eval(values["LABELS"]))


@pytest.mark.parametrize("first", HOLDERS)
def test_c(routes, first, tmp_path):
    text = """#include <stdio.h>
        #include "HEADER"
        static void show(const char *s) { while (*s) printf("%02x", *s++ & 255); puts("."); }
        int main(void) {
            static const char *const labels[] = M_LABELS, *const pairs[][2] = M_METADATA;
            for (int i = 0; i < M_LABEL_COUNT; i++) show(labels[i]);
            for (int i = 0; i < M_METADATA_COUNT; i++) show(pairs[i][0]), show(pairs[i][1]);
        }"""
    text = re.sub(r"\bM_", f"{first.upper()}_", text)
    (tmp_path / "main.c").write_text(
        text.replace("HEADER", str(routes[first, "c"].with_suffix(".h")))
    )
    call("cc", "-std=c99", "-Wall", "-Werror", "main.c", folder=tmp_path)
    texts = [bytes.fromhex(word[:-1]).decode() for word in call(tmp_path / "a.out").split()]
    pairs = texts[len(LABELS) :]
    assert_whole(zip(pairs[::2], pairs[1::2], strict=True), texts[: len(LABELS)])


def test_a_format_without_a_place_says_what_it_leaves_out(tmp_path):
    source = classifier(tmp_path, {"author": "A", "class_labels": json.dumps(LABELS)}, "Words")
    notices = report("convert", source, "-o", tmp_path / "r.prototxt")["notices"]
    assert any(notice.endswith("left out: author, 5 labels, doc_string") for notice in notices)


def test_the_names_of_ultralytics_are_labels(tmp_path):
    names = repr(dict(enumerate(["person", "it's", 'a "b"', "é", "e"])))
    result = convert(classifier(tmp_path, {"names": names}), tmp_path / "r.tflite")
    assert zipfile.ZipFile(result).read("labels.txt").decode() == 'person\nit\'s\na "b"\né\ne\n'
    assert report("inspect", result)["metadata"]["names"] == names


def test_appended_files_are_read_or_named(tmp_path):
    source = convert(classifier(tmp_path), tmp_path / "m.tflite")
    with zipfile.ZipFile(source, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labelmap.txt", "a\r\nb\r\nc\r\nd\r\ne")
        archive.writestr("metadata.json", json.dumps({"task": "classify", "imgsz": [6, 7]}))
        archive.writestr("vocabulary.txt", "x\n")
    found = report("convert", source, "-o", tmp_path / "r.onnx")
    assert json.loads(found["metadata"]["class_labels"]) == list("abcde")
    assert (found["metadata"]["task"], json.loads(found["metadata"]["imgsz"])) == (
        "classify",
        [6, 7],
    )
    assert found["notices"][0].endswith("left out: the appended file vocabulary.txt")
    (tmp_path / "new.txt").write_text("v\nw\nx\ny\nz\n")
    result = zipfile.ZipFile(
        convert(source, tmp_path / "r.tflite", "--labels", tmp_path / "new.txt")
    )
    assert (result.read("labelmap.txt"), result.read("vocabulary.txt")) == (
        b"v\nw\nx\ny\nz\n",
        b"x\n",
    )


def test_one_label_too_many_is_refused(tmp_path):
    (tmp_path / "l.txt").write_text("background\na\nb\nc\nd\ne\n")
    message = refusal(classifier(tmp_path), tmp_path / "r.tflite", "--labels", tmp_path / "l.txt")
    assert "has 6 labels" in message


def test_mediapipes_description_stays_true_as_the_interface_changes(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 1, 6, 7, 3), np.uint8)
    pixels[:, :, :3] //= np.uint8([1, 9, 3])
    np.save(tmp_path / "p.npy", pixels[0, 0])
    np.save(tmp_path / "s.npy", np.float32(pixels) / 127.5 - 1)
    plain = convert(classifier(tmp_path), tmp_path / "plain.tflite")
    quantizing = ("--quantize", "int8", "--calibrate", tmp_path / "s.npy")
    small = convert(plain, tmp_path / "small.tflite", *quantizing, "--io-type", "uint8")
    ask_mediapipe(*(("populate", path, "classifier", list("abcde")) for path in (plain, small)))
    changes = [
        (plain, ()),
        (plain, ("--image", "x", "--rename", "scores_out=y")),
        (plain, (*quantizing, "--io-type", "uint8")),
        (plain, (*quantizing, "--image", "x")),
        (small, ("--dequantize",)),
        (small, ("--io-type", "float")),
    ]
    paths = [convert(s, tmp_path / f"{i}.tflite", *flags) for i, (s, flags) in enumerate(changes)]
    first = convert(plain, tmp_path / "first.tflite", "--io-layout", "nchw")
    jobs = [("classify", path, tmp_path / "p.npy") for path in (plain, *paths)]
    jobs += [("describe", path) for path in (plain, paths[0], paths[-2], first)]
    wanted, *results, before, same, floats, transposed = ask_mediapipe(*jobs)
    for (found,) in results:
        assert dict(found) == pytest.approx(dict(wanted[0]), abs=0.01)
    assert same == before
    (image,) = floats["subgraph_metadata"][0]["input_tensor_metadata"]
    assert (*image["stats"]["min"], *image["stats"]["max"]) == pytest.approx((-1, 1), abs=0.01)
    assert "stats" not in floats["subgraph_metadata"][0]["output_tensor_metadata"][0]
    assert "process_units" not in transposed["subgraph_metadata"][0]["input_tensor_metadata"][0]


def test_a_detectors_description_follows_its_outputs(tmp_path):
    g = OnnxGraph()
    x = g.Reshape(g.input(1, 8, 5, 3), [1, 30, 4])
    parts = [g.Neg(x), g.ReduceMax(x, [2], keepdims=0), g.ReduceMin(x, [2], keepdims=0)]
    parts.append(g.ReduceSum(x, [1, 2], keepdims=0))
    source = convert(g.save(tmp_path / "m.onnx", *parts), tmp_path / "m.tflite")
    ask_mediapipe(("populate", source, "detector", ["cat", "dog"]))
    pixels = convert(source, tmp_path / "pixels.tflite", "--image", "x")
    cut = convert(source, tmp_path / "cut.tflite", "--output", parts[1], "--output", parts[0])
    found = ask_mediapipe(*(("describe", path) for path in (source, pixels, cut)))
    before, after, left = (each["subgraph_metadata"][0] for each in found)
    for key in ("output_tensor_metadata", "output_tensor_groups"):
        assert after[key] == before[key]
    assert left["output_tensor_metadata"] == before["output_tensor_metadata"][1::-1]
    assert "output_tensor_groups" not in left


def test_pytorchs_extra_files(tmp_path):
    import torch

    module, example = torch.nn.Linear(3, 2), (torch.zeros(1, 3),)
    extras = {"note.txt": "é", "config.txt": json.dumps({"names": {0: "cat", 1: "dog"}})}
    torch.export.save(torch.export.export(module, example), tmp_path / "m.pt2", extra_files=extras)
    torch.jit.trace(module, example).save(tmp_path / "m.pt", _extra_files=extras)
    for source in ("m.pt2", "m.pt"):
        found = report("convert", tmp_path / source, "-o", tmp_path / "r.tflite")
        assert found["metadata"]["note.txt"] == "é"
        assert zipfile.ZipFile(tmp_path / "r.tflite").read("labels.txt") == b"cat\ndog\n"
