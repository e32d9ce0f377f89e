"""Finding a PaddlePaddle model's files, its interface, and what is refused."""

import json
import shutil

import numpy as np
import pytest

from support.caffe_models import noise, record, varint
from support.measure import assert_close
from support.paddle_models import JsonProgram, judged, unpack, weight_record
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.runtimes import run_onnx

X, W, B = noise(2, 3), noise(3, 4), noise(4)
Y = np.maximum(X @ W + B, 0)


def dense(folder):
    """The weights' names sort as strings, and not as numbers or as the graph has them."""
    program = JsonProgram()
    product = program.add("1.matmul", program.input("x", -1, 3), program.parameter("fc_2", W))
    total = program.add("1.add", product, program.parameter("fc_10", B))
    return program.save(folder / "inference.json", y=program.add("1.relu", total))


def stored(name, folder):
    unpack(folder, f"{name}/")
    return judged(folder / name)


def refused(model, *flags):
    return refusal(model, model.parent / "result.onnx", *flags)


# Files


@pytest.mark.parametrize(
    "name",
    ["json/products", "protobuf/products", "first/classifier", "first/detector", "first/named"],
)
def test_a_folder_is_a_model(name, tmp_path):
    model, inputs, outputs = stored(name, tmp_path)
    assert_close(run_nnferry(model.parent, inputs), outputs)


@pytest.mark.parametrize("name", ["json/products", "protobuf/products"])
def test_the_content_tells_the_format(name, tmp_path):
    model, inputs, outputs = stored(name, tmp_path)
    weights = model.with_suffix(".pdiparams").rename(tmp_path / "weights.bin")
    renamed = model.rename(tmp_path / "graph.bin")
    assert_close(run_nnferry(renamed, inputs, "--weights", weights), outputs)
    assert "--weights" in refused(renamed)


def test_weights_in_a_folder_of_their_own(tmp_path):
    model, inputs, outputs = stored("first/classifier", tmp_path)
    moved = model.rename(tmp_path / "__model__")
    assert_close(run_nnferry(moved, inputs, "--weights", model.parent), outputs)


def test_a_folder_with_several_models(tmp_path):
    model, inputs, outputs = stored("protobuf/products", tmp_path)
    shutil.copy(stored("json/products", tmp_path)[0], model.parent)
    assert_close(run_nnferry(model.parent, inputs), outputs)
    shutil.copy(model, model.with_stem("other"))
    assert "m.pdmodel, other.pdmodel" in refusal(model.parent, tmp_path / "m.onnx")


def test_json_as_an_editor_leaves_it(tmp_path):
    model = dense(tmp_path)
    text = json.dumps(json.loads(model.read_text()), indent=4).replace("\n", "\r\n")
    model.write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert_close(run_nnferry(model, {"x": X}), {"y": Y})


def test_a_prefix_is_told_its_file(tmp_path):
    model = dense(tmp_path)
    assert f"as in {model}" in refusal(model.with_suffix(""), tmp_path / "out.onnx")


def test_weights_are_not_the_model(tmp_path):
    weights = dense(tmp_path).with_suffix(".pdiparams")
    assert "holds only weights" in refused(weights)
    assert "paddle.jit.save" in refused(weights.rename(tmp_path / "m.pdparams"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (weight_record(B), "ends before the weights 'fc_2'"),
        (weight_record(B) + weight_record(W)[:-1], "cut short"),
        (weight_record(W) + weight_record(B), "'fc_10' should have the shape [4], but have [3, 4]"),
        (weight_record(B) + weight_record(W) * 2, "bytes follow the model's last weights"),
        (b"\x80\x04 a pickle of some length", "no .pdiparams file of this model"),
        (bytes(4) + b"\xff" * 40, "cut short"),
    ],
    ids=["missing", "short", "swapped", "more", "pickle", "levels"],
)
def test_weights_that_do_not_fit(content, cause, tmp_path):
    model = dense(tmp_path)
    model.with_suffix(".pdiparams").write_bytes(content)
    message = refused(model)
    assert cause in message
    assert "inference.pdiparams" in message


def test_a_weight_may_not_name_a_file_outside_the_folder(tmp_path):
    program = JsonProgram()
    y = program.add("1.add", program.input("x", 4), program.parameter("../private", B))
    (tmp_path / "model").mkdir()
    model = program.save(tmp_path / "model" / "m.json", y=y)
    model.with_suffix(".pdiparams").rename(tmp_path / "private")
    assert "outside its own folder" in refused(model)


# The interface


def test_the_interface(tmp_path):
    described = report("inspect", dense(tmp_path))
    assert described["format"] == "paddle"
    assert described["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3]}]
    assert described["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["batch", 4]}]


def test_a_part_of_a_json_model(tmp_path):
    model = dense(tmp_path)
    assert_close(run_nnferry(model, {"x": X}, "--output=matmul_3"), {"matmul_3": X @ W})
    for flags in ([], ["--shape=matmul_3=2,4"]):
        assert_close(run_nnferry(model, {"matmul_3": X @ W}, "--input=matmul_3", *flags), {"y": Y})
    assert "no tensor called 'matmul_9'" in refused(model, "--output=matmul_9")


def test_the_two_parts_of_a_protobuf_model_meet(tmp_path):
    model, inputs, outputs = stored("first/classifier", tmp_path)
    middle = run_nnferry(model, inputs, "--output=pool2d_0.tmp_0")
    assert_close(run_nnferry(model, middle, "--input=pool2d_0.tmp_0"), outputs)


def test_an_operator_in_place_changes_its_operand_for_later_readers(tmp_path):
    program = JsonProgram()
    a = program.add("1.sin", program.input("x", 2, 3))
    before = program.add("1.exp", a)
    program.add("1.relu_", a)
    model = program.save(tmp_path / "m.json", before=before, after=program.add("1.exp", a))
    wanted = {"before": np.exp(np.sin(X)), "after": np.exp(np.maximum(np.sin(X), 0))}
    assert_close(run_nnferry(model, {"x": X}), wanted)


def test_a_parameter_that_is_overwritten_is_state(tmp_path):
    program = JsonProgram()
    total = program.add("1.add_", program.parameter("total", B), program.input("x", 4))
    model = program.save(tmp_path / "m.json", y=program.add("1.tanh", total))
    calls = noise(3, 4)
    assert_close(run_nnferry(model, {"x": calls}, "--stream"), [np.tanh(B + calls.cumsum(0))])


def test_a_synchronized_batch_norm_and_an_item_of_a_list(tmp_path):
    program, mean, variance = JsonProgram(), X[0], np.abs(X[1])
    pair = program.add("0.combine", program.parameter("m", mean), program.parameter("v", variance))
    statistics = [program.add("0.slice", pair, index=index) for index in (0, 1)]
    y = program.add("1.sync_batch_norm_", program.input("x", 2, 3), *statistics, epsilon=0.5)
    model = program.save(tmp_path / "m.json", y=y)
    assert_close(run_nnferry(model, {"x": X}), [(X - mean) / np.sqrt(variance + 0.5)])


def test_a_definition_gets_the_items_of_a_list(tmp_path):
    program = JsonProgram()
    x = program.input("x", 2, 3)
    pair = program.add("0.combine", x, program.add("1.sin", x))
    model = program.save(tmp_path / "m.json", y=program.add("custom_op.gap", pair))
    assert "custom_op.gap" in refused(model)
    definition = tmp_path / "gap.nnf"
    definition.write_text("nnf 1 input a: float32 input b: float32 y = Subtract(a, b) output y")
    result = convert(model, tmp_path / "m.onnx", "--define", f"custom_op.gap={definition}")
    assert_close(run_onnx(result, {"x": X}), [X - np.sin(X)])


# Refusals


@pytest.mark.parametrize(
    ("tag", "attributes", "cause"),
    [
        ("1.relu", {"slope": 2}, "attribute 'slope'"),
        ("1.dropout", {"is_test": False, "p": 0.5}, "eval()"),
        ("1.cast", {"dtype": "complex64"}, "'dtype'"),
        ("1.squeeze", {}, "--shape"),
        (
            "1.pool2d",
            {"kernel_size": [1, 1], "strides": [2, 2], "ceil_mode": True},
            "wholly outside",
        ),
        (
            "1.pool2d",
            {
                "kernel_size": [2, 2],
                "paddings": [0, 1, 0, 1],
                "pooling_type": "avg",
                "exclusive": False,
            },
            "both sides",
        ),
        (
            "1.bicubic_interp",
            {"out_h": 1, "out_w": 2, "interp_method": "bicubic", "align_corners": False},
            "single pixel",
        ),
    ],
)
def test_what_would_differ_is_refused(tag, attributes, cause, tmp_path):
    program = JsonProgram()
    y = program.add(tag, program.input("x", -1, 1, 4, 4), **attributes)
    assert cause in refused(program.save(tmp_path / "m.json", y=y))


def test_a_list_needs_a_known_number_of_rounds(tmp_path):
    model, inputs, outputs = stored("json/arrays", tmp_path)
    model.write_text(model.read_text().replace("[3,4]", "[-1,4]"))
    assert "fix it with --shape" in refused(model)
    assert_close(run_nnferry(model, inputs, "--shape=3,4"), outputs)


def slot(number, name, *variables):
    return record(number, record(1, name) + b"".join(record(2, each) for each in variables))


def operator(kind, *fields):
    return record(4, record(3, kind) + b"".join(fields))


def attribute(name, field, value):
    return record(4, record(1, name) + record(field, value))


def protobuf_model(folder, operators, *more_blocks):
    """From the float32 scalar `x` to `y`. Blocks of its own may use the array `a`."""
    tensor = record(2, record(1, 7) + record(3, record(1, record(1, 5))))
    variables = record(3, record(1, b"x") + tensor)
    variables += record(3, record(1, b"a") + record(2, record(1, 13)))
    feed = operator(b"feed", slot(2, b"Out", b"x"), attribute(b"col", 3, 0))
    fetch = operator(b"fetch", slot(1, b"X", b"y"), attribute(b"col", 3, 0))
    first = record(1, 0) + b"\x10" + varint(2**64 - 1) + variables + feed + operators + fetch
    (folder / "m.pdmodel").write_bytes(b"".join(record(1, each) for each in (first, *more_blocks)))
    return folder / "m.pdmodel"


def unary(kind, x, y, *fields):
    return operator(kind, slot(1, b"X", x), slot(2, b"Out", y), *fields)


def loop(block):
    return operator(b"while", slot(1, b"Condition", b"c"), attribute(b"sub_block", 12, block))


def constant(name, kind, value):
    settings = attribute(b"dtype", 3, kind) + attribute(b"str_value", 5, value)
    return operator(b"fill_constant", slot(2, b"Out", name), settings)


TRUE = constant(b"c", 0, b"1")


def test_a_variable_that_is_overwritten(tmp_path):
    steps = unary(b"sin", b"x", b"y") + unary(b"exp", b"y", b"x") + unary(b"cos", b"x", b"y")
    x = np.float32(0.5)
    assert_close(
        run_nnferry(protobuf_model(tmp_path, steps), {"x": x}), {"y": np.cos(np.exp(np.sin(x)))}
    )


@pytest.mark.parametrize("is_negative", [False, True])
def test_a_branch_in_parts_that_stand_apart(is_negative, tmp_path):
    """An operator between the two blocks keeps them from becoming one."""

    def conditional(condition, block):
        settings = attribute(b"is_scalar_condition", 10, 1) + attribute(b"sub_block", 12, block)
        return operator(b"conditional_block", slot(1, b"Cond", condition), settings)

    steps = unary(b"relu", b"x", b"r") + unary(b"cast", b"r", b"c", attribute(b"out_dtype", 3, 0))
    steps += unary(b"cos", b"x", b"y") + conditional(b"c", 1) + unary(b"abs", b"y", b"y")
    steps += unary(b"logical_not", b"c", b"n") + conditional(b"n", 2)
    model = protobuf_model(tmp_path, steps, unary(b"sin", b"x", b"y"), unary(b"exp", b"y", b"y"))
    x = np.float32(-4 if is_negative else 4)
    wanted = np.exp(np.abs(np.cos(x))) if is_negative else np.abs(np.sin(x))
    assert_close(run_nnferry(model, {"x": x}), [wanted])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (slot(1, b"ResidualData", b"x"), "'ResidualData'"),
        (attribute(b"fuse_activation", 5, b"relu"), "'fuse_activation'"),
    ],
)
def test_a_fusion_is_not_ignored(fields, cause, tmp_path):
    plain = attribute(b"fuse_relu", 10, 0) + attribute(b"use_mkldnn", 10, 1)
    nnferry("inspect", protobuf_model(tmp_path, unary(b"scale", b"x", b"y", plain)))
    assert cause in refused(protobuf_model(tmp_path, unary(b"scale", b"x", b"y", fields)))


def test_unsupported_operators_are_listed_together(tmp_path):
    message = refused(
        protobuf_model(tmp_path, unary(b"im2sequence", b"x", b"z") + unary(b"gru", b"z", b"y"))
    )
    assert "im2sequence" in message
    assert "gru" in message


WRITE = operator(b"write_to_array", slot(1, b"X", b"x"), slot(1, b"I", b"i"), slot(2, b"Out", b"a"))
READ = operator(b"read_from_array", slot(1, b"X", b"a"), slot(1, b"I", b"i"), slot(2, b"Out", b"y"))


@pytest.mark.parametrize(
    ("operators", "blocks", "cause"),
    [
        (TRUE + loop(0), [], "cycle"),
        (TRUE + loop(7), [], "no block 7"),
        (TRUE + loop(1), [loop(i + 2) for i in range(5000)], "nested"),
        (TRUE + loop(1), [unary(b"sin", b"x", b"y")], "never ends"),
        (TRUE + constant(b"i", 3, b"0") + loop(1) + READ, [WRITE], "expand to more than"),
        (unary(b"sin", b"y", b"y"), [], "cycle"),
        (unary(b"sin", b"z", b"y"), [], "nothing in the model makes"),
    ],
    ids=["own block", "no block", "deep", "endless", "endless list", "own result", "no operand"],
)
def test_damaged_programs(operators, blocks, cause, tmp_path):
    assert cause in refused(protobuf_model(tmp_path, operators, *blocks))
