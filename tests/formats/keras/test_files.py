"""Keras's containers, old versions, interfaces, and what must be refused."""

import base64
import json
import shutil
import subprocess
import zipfile
from collections import Counter

import h5py
import numpy as np
import pytest

from support.keras_models import PACKAGES, Sketch, built, finish, randomize
from support.measure import assert_close
from support.program import refusal, run_nnferry
from support.tools import built as built_tool

pytestmark = pytest.mark.frameworks

both_packages = pytest.mark.parametrize("package", PACKAGES)


def small(g):
    y = g.layers.Conv2D(3, 2, name="conv")(g.input(5, 6, 2))
    y = g.layers.Flatten(name="flat")(g.layers.BatchNormalization(name="norm")(y))
    yield g.layers.Dense(2, name="head")(y)


def ready(g, model, name, inputs=None):
    randomize(model, g.random)
    return finish(model, inputs or g.data, f"{name}_{g.keras.__name__}")


@pytest.fixture
def editable(tmp_path):
    """An .h5 file that a test may change."""
    return shutil.copy(built(small, "tf_keras").saved(".h5"), tmp_path / "m.h5")


def refused(path, *flags):
    return refusal(path, path.with_name("out.onnx"), *flags)


@both_packages
def test_json_finds_its_weights(package, tmp_path):
    model = built(small, package)
    (tmp_path / "m.json").write_text(model.model.to_json())
    assert "--weights" in refused(tmp_path / "m.json")
    model.model.save_weights(str(tmp_path / "m.weights.h5"))
    model.check_run(tmp_path / "m.json")
    model.check_run(tmp_path / "m.json", "--weights", model.saved(".h5"))
    assert "no architecture" in refused(tmp_path / "m.weights.h5")


def test_weights_of_another_build_go_by_position(tmp_path):
    model = built(small, "tf_keras")
    (tmp_path / "m.json").write_text(model.model.to_json().replace('"conv"', '"renamed"'))
    model.check_run(tmp_path / "m.json", "--weights", model.saved(".h5"))


def test_archive_deflated_or_unpacked(tmp_path):
    model = built(small, "keras")
    with zipfile.ZipFile(model.saved(".keras")) as archive:
        archive.extractall(tmp_path / "folder")
    model.check_run(tmp_path / "folder")
    model.check_run(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "folder"))


@both_packages
def test_sequential_interface(package):
    g = Sketch(package)
    first = g.layers.GRU(3, name="first", input_shape=(None, 4))
    model = g.keras.Sequential([first, g.layers.Dense(2, name="last")])
    model = ready(g, model, "sequential", {model.inputs[0].name: g.constant(2, 6, 4)})
    for ending in (".keras", ".h5"):
        assert list(model.check_run(model.saved(ending))) == ["last"]


@both_packages
def test_dictionaries_and_a_layer_that_two_models_share(package):
    g = Sketch(package)
    a, b, shared = g.input(4), g.input(4), g.layers.Dense(4)
    inner = g.keras.Sequential([g.keras.Input((4,)), shared, g.layers.Dense(4)])
    outputs = {"z": inner(a), "y": g.layers.Dense(2)(shared(b))}
    model = g.keras.Model({"in1": b, "in0": a}, outputs)
    randomize(model, g.random)
    wanted = {name: np.asarray(y) for name, y in sorted(model(g.data).items())}
    path = built(small, package).stem.with_name(f"dictionaries_{package}.keras")
    model.save(path)
    assert_close(run_nnferry(path, g.data), wanted)


def test_cutting_skips_python(tmp_path):
    g = Sketch("keras")
    middle = g.layers.Dense(3, name="middle")(g.input(4))
    model = g.keras.Model(g.inputs[0], g.layers.Lambda(lambda x: x * 2, name="twice")(middle))
    model = ready(g, model, "lambda")
    message = refusal(model.saved(".keras"), tmp_path / "m.onnx")
    assert "'twice'" in message and "SavedModel" in message
    results = run_nnferry(model.saved(".keras"), g.data, "--output", "middle")
    assert_close(results, {"middle": model.outputs[0] / 2})


@both_packages
def test_custom_code_is_refused(package, tmp_path):
    g = Sketch(package)

    class Dense(g.layers.Dense):
        """Its name is that of a built-in layer."""

    class Mine(g.layers.Layer):
        def call(self, x):
            return x

    x = g.input(4)
    y = Mine(name="second")(Dense(3, name="first")(x))
    message = refusal(ready(g, g.keras.Model(x, y), "custom").saved(".keras"), tmp_path / "m.onnx")
    assert all(word in message for word in ("'first'", "'second'", "SavedModel"))

    def own(x):
        return x

    model = g.keras.Model(x, g.layers.Dense(3, activation=own, name="odd")(x))
    message = refusal(ready(g, model, "function").saved(".keras"), tmp_path / "m.onnx")
    assert "'odd'" in message and "SavedModel" in message


def test_what_is_not_inference_is_refused(tmp_path):
    g = Sketch("keras")
    x = g.keras.Input((4, 5), batch_size=2)
    g.keras.Model(x, g.layers.Dropout(0.5)(x, training=True)).save(tmp_path / "m.keras")
    assert "training=True" in refused(tmp_path / "m.keras")


def test_precisions():
    g = Sketch("keras")
    x = g.input(4)
    policies = ("float64", "float16", "mixed_float16")
    model = g.keras.Model(x, [g.layers.Dense(3, dtype=policy)(x) for policy in policies])
    model = ready(g, model, "precisions")
    results = list(run_nnferry(model.saved(".keras"), g.data).values())
    assert_close(results[0], model.outputs[0])
    assert_close(results[1:], model.outputs[1:], 1e-2)


KERNEL = "model_weights/conv/conv/kernel:0"


def replace_kernel(path, make):
    with h5py.File(path, "a") as file:
        kernel = file[KERNEL][()]
        del file[KERNEL]
        make(file, kernel)


@pytest.mark.parametrize("storage", [{"compression": "gzip", "shuffle": True}, {"dtype": ">f4"}])
def test_weights_that_cannot_be_borrowed(editable, storage):
    replace_kernel(editable, lambda file, data: file.create_dataset(KERNEL, data=data, **storage))
    built(small, "tf_keras").check_run(editable)


def linked(file, data):
    other = f"{file.filename}.other"
    with h5py.File(other, "w") as outside:
        outside["kernel"] = data
    file[KERNEL] = h5py.ExternalLink(other, "kernel")


def stored_outside(file, data):
    file.create_dataset(KERNEL, data=data, external=[(f"{file.filename}.raw", 0, data.nbytes)])


def packed_by_a_plugin(file, data):
    options = {"chunks": data.shape, "compression": 32015, "allow_unknown_filter": True}
    file.create_dataset(KERNEL, data.shape, "f4", **options).id.write_direct_chunk((0,) * 4, b"?")


def virtual(file, data):
    file["source"] = data
    layout = h5py.VirtualLayout(data.shape, data.dtype)
    layout[...] = h5py.VirtualSource(file["source"])
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (lambda file, data: None, "missing"),
        (lambda file, data: file.create_dataset(KERNEL, data=data.T), "[3, 2, 2, 2]"),
        (lambda file, data: file.create_dataset(KERNEL, data.shape, "f4"), "never written"),
        (lambda file, data: file.create_dataset(KERNEL, data=data.astype("S4")), "plain numbers"),
        (packed_by_a_plugin, "filter 32015"),
        (linked, "link"),
        (stored_outside, "another file"),
        (virtual, "another file"),
    ],
)
def test_bad_weight_is_named(editable, make, word):
    replace_kernel(editable, make)
    message = refused(editable)
    assert "'conv'" in message and "'kernel'" in message and word in message


def test_weight_left_out_of_the_list_is_named(editable):
    with h5py.File(editable, "a") as file:
        attributes = file["model_weights/norm"].attrs
        attributes["weight_names"] = np.delete(attributes["weight_names"], 1)
    assert "weight 'beta' of layer 'norm' is missing" in refused(editable)


def test_weight_missing_from_an_archive_is_named(tmp_path):
    with zipfile.ZipFile(built(small, "keras").saved(".keras")) as archive:
        archive.extractall(tmp_path / "m")
    with h5py.File(tmp_path / "m" / "model.weights.h5", "a") as file:
        del file["layers/batch_normalization/vars/3"]
    assert "'moving_variance' is missing" in refused(tmp_path / "m")


def test_unknown_setting_is_refused(editable):
    with h5py.File(editable, "a") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["config"]["sharpen"] = True
        file.attrs["model_config"] = json.dumps(config)
    assert "sharpen" in refused(editable)


def test_damaged_hdf5_gives_one_line(editable):
    whole = editable.read_bytes()
    with h5py.File(editable, "a") as file:
        file["model_weights/loop"] = file["model_weights"]
    assert "nested too deeply" in refused(editable)
    editable.write_bytes(whole[: len(whole) // 2])
    assert len(refused(editable).splitlines()) == 1


def test_threads_read_at_once_and_borrow(editable):
    cut = editable.with_name("cut.h5")
    cut.write_bytes(editable.read_bytes()[:5000])
    size = sum(array.nbytes for array in built(small, "tf_keras").model.get_weights())
    command = [built_tool("tool_read_hdf5_at_once"), editable, cut, editable, editable]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    assert Counter(done.stdout.splitlines()) == {
        f"{size} bytes, {size} borrowed": 60,
        "the HDF5 data is damaged or cut short": 20,
    }


def test_user_block(editable):
    editable.write_bytes(b"a note".ljust(512) + editable.read_bytes())
    built(small, "tf_keras").check_run(editable)


def test_archive_with_weights_where_a_user_block_would_end(tmp_path):
    model, name = built(small, "keras"), "model.weights.h5"
    path = tmp_path / "m.keras"
    with zipfile.ZipFile(model.saved(".keras")) as source, zipfile.ZipFile(path, "w") as target:
        target.writestr("pad", bytes(512 - 2 * 30 - len("pad" + name)))
        for member in (name, "config.json", "metadata.json"):
            target.writestr(member, source.read(member))
    assert path.read_bytes().index(b"\x89HDF") == 512
    model.check_run(path)


# Files of versions that no longer install, written here by their rules.


def write_old(path, version, layers, weights, outputs=None):
    """`layers` has (class, config, inbound nodes); `weights` has each layer's arrays, by name."""
    entries = [
        {"class_name": kind, "name": config["name"], "config": config, "inbound_nodes": nodes}
        for kind, config, nodes in layers
    ]
    config = {"name": "m", "layers": entries, "input_layers": [[entries[0]["name"], 0, 0]]}
    config["output_layers"] = [[name, 0, 0] for name in outputs or [entries[-1]["name"]]]
    with h5py.File(path, "w") as file:
        file.attrs["keras_version"] = np.bytes_(version)
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": config})
        file.create_group("model_weights").attrs["layer_names"] = np.array(list(weights), "S")
        for layer, arrays in weights.items():
            group = file.create_group(f"model_weights/{layer}")
            group.attrs["weight_names"] = np.array([f"w{i}:0" for i in range(len(arrays))], "S")
            for index, array in enumerate(arrays):
                group[f"w{index}:0"] = array
    return path


def entry(shape):
    return "InputLayer", {"name": "in0", "batch_input_shape": [None, *shape]}, []


def fed(*names):
    return [[[name, 0, 0] for name in names]]


def test_keras1_recurrent_layers_and_merge(tmp_path):
    g = Sketch("tf_keras")
    x, old = g.input(5, 4), {"recurrent_activation": "hard_sigmoid"}
    lstm, gru = g.layers.LSTM(3, **old), g.layers.GRU(3, reset_after=False, **old)
    conv = g.layers.Conv1D(2, 3, strides=2, padding="same")
    model = ready(g, g.keras.Model(x, [g.layers.multiply([lstm(x), gru(x)]), conv(x)]), "old")

    def by_gate(layer, order):
        parts = [np.split(array, len(order), -1) for array in layer.get_weights()]
        return [part[gate] for gate in order for part in parts]

    cell = {"output_dim": 3, "inner_activation": "hard_sigmoid", "consume_less": "cpu"}
    window = {"nb_filter": 2, "filter_length": 3, "subsample_length": 2, "border_mode": "same"}
    layers = [
        entry([5, 4]),
        ("LSTM", {"name": "lstm", "dropout_W": 0.1, "inner_init": "one", **cell}, fed("in0")),
        ("GRU", {"name": "gru", **cell}, fed("in0")),
        ("Merge", {"name": "merge", "mode": "mul", "concat_axis": -1}, fed("lstm", "gru")),
        ("Convolution1D", {"name": "conv", **window}, fed("in0")),
    ]
    kernel, bias = conv.get_weights()
    weights = {"lstm": by_gate(lstm, (0, 2, 1, 3)), "gru": by_gate(gru, (0, 1, 2))}
    weights["conv"] = [kernel[:, None], bias]
    model.check_run(write_old(tmp_path / "m.h5", "1.2.2", layers, weights, ["merge", "conv"]))


def test_keras1_backend_decides_the_flip(tmp_path):
    g = Sketch("tf_keras")
    x, conv = g.input(5, 6, 2), g.layers.Conv2D(3, (2, 3))
    model = ready(g, g.keras.Model(x, conv(x)), "flip")
    kernel, bias = conv.get_weights()
    config = {"name": "c", "nb_filter": 3, "nb_row": 2, "nb_col": 3, "dim_ordering": "tf"}
    layers = [entry([5, 6, 2]), ("Convolution2D", config, fed("in0"))]
    model.check_run(write_old(tmp_path / "m.h5", "1.2.2", layers, {"c": [kernel, bias]}))
    flipped = write_old(tmp_path / "m.h5", "1.2.2", layers, {"c": [kernel[::-1, ::-1], bias]})
    model.check_run(flipped, "--keras-backend", "theano")


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_cudnn_layers(kind, gates, tmp_path):
    """tf-keras loads their weights into the layers that run on a CPU."""
    g = Sketch("tf_keras")
    arrays = [g.constant(5, 3 * gates), g.constant(3, 3 * gates), g.constant(6 * gates)]
    layers = [entry([4, 5]), (f"CuDNN{kind}", {"name": "r", "units": 3}, fed("in0"))]
    path = write_old(tmp_path / "m.h5", "2.2.4", layers, {"r": arrays})
    x = g.input(4, 5)
    model = g.keras.Model(x, getattr(g.layers, kind)(3)(x))
    model.load_weights(path)
    finish(model, g.data, kind).check_run(path)


def test_graph_nodes_as_layers(tmp_path):
    """As TensorFlow 1.14 to 2.3 wrote them; tf-keras still loads them."""
    g = Sketch("tf_keras")
    real, index = {"T": {"type": "DT_FLOAT"}}, {"type": "DT_INT32"}
    masks = {"begin_mask": {"i": "1"}, "end_mask": {"i": "3"}, "shrink_axis_mask": {"i": "4"}}
    nodes = [
        ("Mul", 1, {"0": 2.5}, {}),
        ("ConcatV2", 2, {"2": -1}, {"N": {"i": "2"}, "Tidx": index}),
        ("MirrorPad", 1, {"1": [[0, 0], [1, 2], [2, 1], [0, 0]]}, {"mode": {"s": "REFLECT"}}),
        ("ResizeBilinear", 1, {"1": [9, 7]}, {"align_corners": {"b": True}}),
        ("Split", 1, {"0": 3}, {"num_split": {"i": "2"}}),
        ("LeakyRelu", 1, {}, {"alpha": {"f": 0.3}}),
        ("StridedSlice", 1, {"1": [0, 2, 1], "2": [0, 0, 2], "3": [1, 2, 1]}, masks),
        ("Mean", 1, {"1": [1]}, {"keep_dims": {"b": True}}),
        ("Squeeze", 1, {}, {"squeeze_dims": {"list": {"i": ["1"]}}}),
    ]
    layers, last = [entry([4, 5, 3])], "in0"
    for op, count, constants, attributes in nodes:
        if "mode" in attributes:
            attributes["mode"]["s"] = base64.b64encode(attributes["mode"]["s"].encode()).decode()
        inputs = ["x"] * (count + len(constants))
        node = {"name": op, "op": op, "input": inputs, "attr": {**real, **attributes}}
        config = {"name": op.lower(), "node_def": node, "constants": constants}
        layers.append(("TensorFlowOpLayer", config, fed(*[last] * count)))
        last = op.lower()
    path = write_old(tmp_path / "m.h5", "2.2.4-tf", layers, {})
    with h5py.File(path) as file:
        model = g.keras.models.model_from_json(file.attrs["model_config"])
    finish(model, {"in0": g.constant(2, 4, 5, 3)}, "nodes").check_run(path)


def test_a_shared_layer_whose_calls_keras_3_2_confused_is_refused(tmp_path):
    def twice(g):
        shared = g.layers.Dense(3, name="shared")
        yield shared(shared(g.input(3)))

    with zipfile.ZipFile(built(twice, "keras").saved(".keras")) as archive:
        archive.extractall(tmp_path / "m")
    (tmp_path / "m" / "metadata.json").write_text(json.dumps({"keras_version": "3.2.1"}))
    assert "shared layer 'shared'" in refused(tmp_path / "m")


def test_padding_that_keras_1_0_ignored_is_refused(tmp_path):
    settings = {"name": "pad", "padding": [1, 2, 3, 4], "dim_ordering": "tf"}
    layers = [entry((4, 4, 2)), ("ZeroPadding2D", settings, fed("in0"))]
    assert "ignored any more" in refused(write_old(tmp_path / "m.h5", "1.0.8", layers, {}))
