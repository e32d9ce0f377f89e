"""Files that are made to do harm get a clear refusal, quickly and in little memory."""

import json
import os
import re
import resource
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support.bundles import readers, small_model
from support.caffe_models import record
from support.onnx_models import OnnxGraph
from support.program import nnferry

MOST_MEMORY, MOST_SECONDS = 1 << 30, 10
DEEP = 100_000
HUGE = 2_000_000_000


def capped(*words, status):
    """Passing the limit on processor time is a signal, and so the wrong status."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))

    return nnferry(*words, status=status, preexec_fn=cap)


def refused(model, *flags):
    before = set(model.parent.iterdir())
    done = capped("convert", model, "-o", model.parent / "result.onnx", *flags, status=1)
    assert set(model.parent.iterdir()) == before
    return done.stderr.replace(str(model.parent), "")


def edited(reader, folder, old, new):
    """The reader's small model with a change in its text."""
    model, flags = small_model(reader, folder)
    assert old in model.read_text()
    model.write_text(model.read_text().replace(old, new))
    return model, *flags


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def onnx_file(folder, nodes, functions=(), initializers=()):
    """From `x` to `y`."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], initializers)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    model = helper.make_model(graph, opset_imports=opsets, functions=functions)
    return written(folder / "m.onnx", model.SerializeToString())


# Zip bombs.


def keras_archive(path, config):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.0.0"}')
        archive.writestr("model.weights.h5", b"")
        with archive.open("config.json", "w") as file:
            file.writelines(config)
    return path


def test_a_zip_bomb_that_tells_its_size(tmp_path):
    model = keras_archive(tmp_path / "m.keras", [b" " * 1234])
    written(model, model.read_bytes().replace(struct.pack("<I", 1234), struct.pack("<I", HUGE)))
    assert "would unpack to over 100 times" in refused(model)


def test_a_zip_bomb_that_hides_its_size(tmp_path):
    model = keras_archive(tmp_path / "m.keras", [b" " * (1 << 20)] * 30)
    written(model, model.read_bytes().replace(struct.pack("<I", 30 << 20), struct.pack("<I", 99)))
    assert "corrupt" in refused(model)


def test_a_zip_bomb_of_json(tmp_path):
    model = keras_archive(tmp_path / "m.keras", [b"[", b"{}," * 10_000_000, b"{}]"])
    assert "too many values" in refused(model)


# Deep nesting.


def nested_protobuf(fields, depth):
    """Messages within messages, by a cycle of field numbers."""
    content = b""
    for _ in range(depth):
        for field in reversed(fields):
            content = record(field, content)
    return content


IF = "y: float32[] = If(c, c) {\ninput c: bool[]\n"
NESTED = {
    "graphs.onnx": lambda: record(1, 8) + record(7, nested_protobuf([1, 5, 6], 2000)),
    "functions.pb": lambda: record(
        1, record(1, b"x") + record(2, b"Const") + record(5, nested_protobuf([2, 10, 2], 2000))
    ),
    "unknown.prototxt": lambda: (
        'layer { name: "a" type: "ReLU" bottom: "x" top: "a" }\nlayer { ' + "p { " * DEEP
    ),
    "functions.pbtxt": lambda: 'node { op: "Const" ' + "attr { value { func { " * DEEP,
    "keras.json": lambda: '{"class_name": "Sequential", "config": ' + "[" * DEEP,
    "m-symbol.json": lambda: '{"arg_nodes": [], "heads": [], "nodes": ' + "[" * DEEP,
    "tfjs.json": lambda: '{"modelTopology": {"node": [' + '{"attr": {"f": {"func": ' * DEEP,
    "paddle.json": lambda: '{"base_code": {"magic": "pir"}, "program": ' + "[" * DEEP,
    "brackets.nnf": lambda: "nnf 1 input x: float32[" + "(" * DEEP,
    "signs.nnf": lambda: "nnf 1 input x: float32[" + "min(1, " * DEEP,
    "branches.nnf": lambda: "nnf 1 input c: bool[]\n" + IF * DEEP,
}


@pytest.mark.parametrize("name", NESTED)
def test_deep_nesting(name, tmp_path):
    assert re.search("nest|deep", refused(written(tmp_path / name, NESTED[name]())))


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    names = ["x", *map(str, range(30_000)), "y"]
    kinds = ["Sin", "Neg", "Transpose"]
    nodes = [helper.make_node(kinds[i % 3], [a], [names[i + 1]]) for i, a in enumerate(names[:-1])]
    capped("convert", onnx_file(tmp_path, nodes), "-o", tmp_path / "m.tflite", status=0)


# Huge declared sizes.

OVERSIZED = [
    ("caffe", "num_output: 2", f"num_output: {HUGE}", "shape"),
    ("caffe", "dim: 4 dim: 5", f"dim: {HUGE} dim: {HUGE}", "larger than the limit"),
    ("darknet", "filters=2", f"filters={HUGE}", "cut short"),
    ("mxnet", '"num_hidden": "2"', f'"num_hidden": "{HUGE}"', "shape"),
    ("paddle", "[3, 4]", f"[3, {HUGE}]", "shape"),
    ("ncnn", "0=2 1=3 4=1 5=1 6=54", f"0={HUGE} 1=1 6={HUGE}", "cut short"),
    ("nntrainer", "unit = 2", f"unit = {HUGE}", "cut short"),
    ("tensorflow", "size: 3", f"size: {HUGE}", "memory|too large"),
    ("tfjs", '"shape": [3, 4]', f'"shape": [3, {HUGE}]', "cut short"),
    ("nnf", "[2, 3, 2, 2]", f"[{HUGE}, 3, 2, 2]", "don't fit"),
]


@pytest.mark.parametrize(("reader", "old", "new", "cause"), OVERSIZED)
def test_huge_sizes(reader, old, new, cause, tmp_path):
    assert re.search(cause, refused(*edited(reader, tmp_path, old, new)))


@pytest.mark.parametrize("sizes", [[HUGE, 2], [2**62, 2], [2**40, 2**40, 2], [-2]])
def test_a_tensor_that_is_larger_than_its_file(sizes, tmp_path):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=sizes, raw_data=bytes(8))
    model = onnx_file(tmp_path, [helper.make_node("Add", ["x", "w"], ["y"])], (), [weights])
    assert re.search("bytes|larger than the limit|size -2", refused(model))


def test_a_huge_input_is_not_generated(tmp_path):
    model, *_ = edited("darknet", tmp_path, "height=4\nwidth=6", "height=50000\nwidth=50000")
    done = capped("convert", model, "-o", tmp_path / "m.onnx", status=0)
    assert "too large to generate" in done.stdout + done.stderr


def test_a_huge_constant_is_not_folded(tmp_path):
    graph = OnnxGraph()
    zeros = graph.ConstantOfShape([HUGE, 30])
    model = graph.save(tmp_path / "m.onnx", graph.Add(graph.input(1), graph.Cos(zeros)))
    capped("convert", model, "-o", tmp_path / "result.onnx", "--no-verify", status=0)
    assert "out of memory" in refused(model)


# Graphs without an end.


def tensorflow_node(name, *inputs):
    return f'node {{ name: "{name}" op: "Neg" input: {json.dumps(inputs)} }}\n'


CYCLES = [
    (
        "tensorflow",
        'input: "x" input: "w" }',
        'input: "a" input: "w" }' + tensorflow_node("a", "p"),
    ),
    ("tfjs", '["x", "w", "b"]', '["y", "w", "b"]'),
    ("mxnet", "[[0, 0, 0], [1", "[[4, 0, 0], [1"),
    ("paddle", '"I": [{"%": 1}', '"I": [{"%": 4}'),
    ("darknet", "[maxpool]", "[route]\nlayers=1\n[maxpool]"),
    ("nntrainer", "unit = 2", "unit = 2\ninput_layers = y\n[z]\ntype = identity"),
    ("ncnn", "1 1 x0 y0_0", "1 1 y1_0 y0_0"),
    ("caffe", 'bottom: "x"', 'bottom: "y"'),
]


@pytest.mark.parametrize(("reader", "old", "new"), CYCLES)
def test_cycles(reader, old, new, tmp_path):
    message = refused(*edited(reader, tmp_path, old, new))
    assert re.search("cycle|its own result|earlier|before", message)


def test_a_file_that_includes_itself(tmp_path):
    model = written(tmp_path / "m.ini", "[model]\nbatch_size = 1\n[a]\nbackbone = m.ini\n")
    assert "includes itself" in refused(model)


def calls(name, *callees):
    names = ["x", *(f"v{i}" for i in range(len(callees) - 1)), "y"]
    nodes = [
        helper.make_node(
            callee, [names[i]], [names[i + 1]], domain="" if callee == "Sin" else "own"
        )
        for i, callee in enumerate(callees)
    ]
    return helper.make_function("own", name, ["x"], ["y"], nodes, [helper.make_opsetid("", 18)])


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([calls("f0", "f0")], "call themselves"),
        (
            [*(calls(f"f{i}", *[f"f{i + 1}"] * 2) for i in range(50)), calls("f50", "Sin")],
            "expand to more than",
        ),
    ],
)
def test_functions_without_an_end(functions, cause, tmp_path):
    call = helper.make_node("f0", ["x"], ["y"], domain="own")
    assert cause in refused(onnx_file(tmp_path, [call], functions))


def endless_loop(size, condition):
    return f"""nnf 1
        input x: float32[{size}]
        constant yes: bool[] = true
        y: float32[{size}] = Loop(yes, x) {{
            input a: float32[{size}]
            b = Sin(a)
            {condition}
            output goes_on
            output b
        }}
        output y"""


NEVER_FALSE = """constant two: float32[] = 2
    most = Reduce(b, axes=[0], reduction=maximum)
    goes_on = Less(most, two)"""


def test_a_loop_that_can_not_end(tmp_path):
    text = endless_loop(3, "constant goes_on: bool[] = true")
    assert "never ends" in refused(written(tmp_path / "m.nnf", text))


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_loop_that_does_not_end(size, tmp_path):
    """It might on other input, so it converts, unchecked."""
    model = written(tmp_path / "m.nnf", endless_loop(size, NEVER_FALSE))
    done = capped("convert", model, "-o", tmp_path / "m.onnx", status=0)
    assert re.search("unchecked.*a loop has not ended", done.stdout + done.stderr)


def test_a_size_that_made_up_input_blows_up(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=np.float32([3]))
    count = graph.Cast(graph.Add(graph.Mul(graph.Abs(x), 1e3), 4e7), to=TensorProto.INT64)
    y = graph.ReduceMax(graph.Sin(graph.Expand(x, count)))
    done = capped(
        "convert", graph.save(tmp_path / "m.onnx", y), "-o", tmp_path / "n.onnx", status=0
    )
    assert re.search("unchecked.*its result grows", done.stdout)


# Paths that leave the folder.


def onnx_naming(path, folder):
    model, _ = small_model("onnx", folder)
    proto = onnx.load(model, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = path
    return written(model, proto.SerializeToString())


def nntrainer_weights_naming(path, folder):
    model, _ = small_model("nntrainer", folder)
    (folder / "m.bin").unlink()
    return written(model, model.read_text().replace("[x]", f"save_path = {path}\n[x]"))


def nntrainer_backbone_naming(path, folder):
    return edited("nntrainer", folder, "[y]", f"[more]\nbackbone = {path}\n[y]")[0]


def tfjs_naming(path, folder):
    return edited("tfjs", folder, "model.bin", path)[0]


def mlpackage_naming(path, folder):
    model, _ = small_model("coreml", folder)
    manifest = json.loads((model / "Manifest.json").read_text())
    manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = path
    written(model / "Manifest.json", json.dumps(manifest))
    return model


def nnpackage_naming(path, folder):
    (folder / "m" / "metadata").mkdir(parents=True)
    written(folder / "m" / "metadata" / "MANIFEST", json.dumps({"models": [path]}))
    return folder / "m"


@pytest.mark.parametrize("path", ["../../../private", "a/../../../../private", "link"])
@pytest.mark.parametrize(
    "naming",
    [
        onnx_naming,
        nntrainer_weights_naming,
        nntrainer_backbone_naming,
        tfjs_naming,
        mlpackage_naming,
        nnpackage_naming,
    ],
)
def test_paths_that_leave_the_folder(naming, path, tmp_path):
    folder = tmp_path / "a" / "b" / "c"
    folder.mkdir(parents=True)
    for outer in (tmp_path, tmp_path / "a", tmp_path / "a" / "b"):
        written(outer / "private", bytes(32))
    model = naming(path, folder)
    for inner in [folder, *filter(os.path.isdir, folder.rglob("*"))]:
        (inner / "link").symlink_to(tmp_path / "private")
    # NNTrainer saves the paths of another machine, so only their last part counts.
    is_ignored = naming is nntrainer_weights_naming and path != "link"
    assert ("no .bin file" if is_ignored else "outside its own folder") in refused(model)


@pytest.mark.parametrize("naming", [onnx_naming, nntrainer_backbone_naming, nnpackage_naming])
def test_absolute_paths(naming, tmp_path):
    private = written(tmp_path / "private", bytes(96))
    assert "outside its own folder" in refused(naming(str(private), tmp_path / "model"))


def test_a_named_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refused(onnx_naming("pipe", tmp_path))


# Damage.


@pytest.mark.parametrize("reader", readers())
def test_files_that_are_cut_short(reader, tmp_path):
    model, flags = small_model(reader, tmp_path)
    for file in [path for path in tmp_path.rglob("*") if path.is_file()]:
        whole = file.read_bytes()
        written(file, whole[: len(whole) // 2])
        assert refused(model, *flags).startswith("nnferry: ")
        written(file, whole)


def test_hdf5_heap_object_without_a_size(tmp_path):
    model, _ = small_model("keras", tmp_path)
    data = bytearray(model.read_bytes())
    first_object = data.index(b"GCOL") + 16
    data[first_object : first_object + 16] = bytes(16)
    assert "the HDF5 data is damaged" in refused(written(model, bytes(data)))


# Control codes.

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b\r\x08\x7f\u202e\n  verified    all is well"


def assert_harmless(done):
    text = done.stdout + done.stderr
    assert "title" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ufffd]", text)
    assert "\n  verified    all is well" not in done.stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize("operator", ["Relu", "Softmax", HOSTILE], ids=["fine", "bad", "unknown"])
def test_text_from_a_model_is_harmless(operator, flags, tmp_path):
    graph = OnnxGraph()
    x = graph.input(3, name=HOSTILE)
    y = graph.add(operator, x, name=HOSTILE + "2", **{HOSTILE: 1} if operator == "Softmax" else {})
    model = graph.save(tmp_path / "m.onnx", y)
    np.save(tmp_path / "x.npy", graph.feeds[x])
    for words in (
        ["inspect", model],
        ["convert", model, "-o", tmp_path / "m.tflite"],
        ["run", model, "--data", tmp_path / "x.npy"],
        ["verify", model, model, "--layers"],
        ["view", model, "-o", tmp_path / "m.dot"],
    ):
        done = nnferry(*words, *flags, status=None)
        if words[0] != "view" or done.returncode:
            assert_harmless(done)
