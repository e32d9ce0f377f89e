"""CNTK's files: names, flags, definitions, the corpus, and what is refused."""

import itertools
import shutil

import numpy as np
import pytest

from support.caffe_models import noise, record
from support.cntk_models import ARCHIVE, model_file, stored_run
from support.corpus import scoreboard
from support.measure import assert_close
from support.program import convert, refusal, report, run_nnferry


def interface(model, *flags):
    summary = report("inspect", model, *flags)
    return [
        {each["name"]: each["shape"] for each in summary[side]} for side in ("inputs", "outputs")
    ]


def refused(model, *flags):
    return refusal(model, model.with_name("m.onnx"), *flags)


@pytest.mark.parametrize("target", ["run", "onnx", "tflite", "c"])
def test_corpus(target):
    scoreboard(target, "cntk")


def test_the_content_tells_the_format(tmp_path):
    renamed = shutil.copy(model_file("named", tmp_path), tmp_path / "checkpoint.onnx")
    assert report("inspect", renamed)["format"] == "cntk"


def test_names(tmp_path):
    assert interface(model_file("named", tmp_path)) == [
        {"x0": ["batch", 2, 5, 4], "x1": ["batch", 3]},
        {"probabilities": ["batch", 3], "loss": ["batch"]},
    ]
    sequence = ["batch", "steps", 3]
    assert interface(model_file("unnamed", tmp_path)) == [
        {"input_0": sequence, "input_1": sequence},
        {"output": sequence},
    ]


def test_a_model_is_cut_at_its_layers(tmp_path):
    model, (inputs, wanted) = model_file("named", tmp_path), stored_run("named")
    assert interface(model, "--output=layer", "--output=layer_1")[0] == {"x0": ["batch", 2, 5, 4]}
    features = run_nnferry(model, {"x0": inputs["x0"]}, "--output=features")
    for shape in ([], ["--shape=features=2,3,4,3"]):
        rest = convert(
            model, tmp_path / "m.nnf", "--input=features", "--output=probabilities", *shape
        )
        assert_close(run_nnferry(rest, features), wanted[:1])


def test_a_shape_without_steps_makes_an_input_no_sequence(tmp_path):
    a, b = noise(4, 3), noise(4, 3) * 2
    flags = "--shape=input_0=4,3", "--shape=input_1=4,3"
    result = convert(model_file("unnamed", tmp_path), tmp_path / "m.nnf", *flags)
    assert_close(run_nnferry(result, {"input_0": a, "input_1": b}), [a - np.tanh(b)])
    assert "must be a sequence" in refused(model_file("cudnn_gru", tmp_path), "--shape=2,3")


def test_a_placeholder_is_an_input(tmp_path):
    model = model_file("unapplied", tmp_path)
    assert "whether 'input_0' is a sequence" in refused(model)
    assert interface(model, "--shape=2,7,3")[1] == {"output": [2, 7, 3]}


def test_a_user_function_is_defined_inside_a_loop(tmp_path):
    model, x = model_file("user_function_in_a_loop", tmp_path), noise(2, 4, 3)
    assert "Gain" in refused(model)
    definition = tmp_path / "gain.nnf"
    definition.write_text(
        "nnf 1 input x: float32 input gain: float32 y = Multiply(x, gain) output y"
    )
    steps = itertools.accumulate(x.swapaxes(0, 1), lambda h, x: 2.5 * (h + x), initial=0)
    got = run_nnferry(model, {"s": x}, f"--define=Gain={definition}")
    assert_close(got, [np.stack(list(steps)[1:], 1)])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("release_1.model", "CNTK 1 and BrainScript"),
        ("trainer.model.ckp", "without .ckp"),
        ("shapeless.model", "placeholder without a shape"),
        ("picks_by_data.model", "picks steps by their data"),
    ],
)
def test_refusals(name, cause, tmp_path):
    ARCHIVE.extract(name, tmp_path)
    assert cause in refused(tmp_path / name)


# Files that CNTK would not write.


def value(content):
    """Of a string, a size, a list, a dictionary, or a shape as a tuple."""
    if isinstance(content, str):
        kind, body = 6, content.encode()
    elif isinstance(content, int):
        kind, body = 3, content
    elif isinstance(content, tuple):
        kind, body = 7, record(1, bytes(content))
    elif isinstance(content, list):
        kind, body = 9, b"".join(record(1, value(item)) for item in content)
    else:
        kind, body = 10, dictionary(content)
    return record(2, kind) + record(kind + 2, body)


def dictionary(entries):
    pairs = (record(1, key.encode()) + record(2, value(item)) for key, item in entries.items())
    return record(1, 2) + b"".join(record(2, pair) for pair in pairs)


def function(uid, number, *inputs, **attributes):
    ids = [name if name == "x" else f"{name}_Output_0" for name in inputs]
    return {"uid": uid, "op": number, "inputs": ids, "attributes": attributes}


def block(uid, root):
    lists = {f"block_function_composite_arguments_map_{side}": [] for side in ("keys", "values")}
    inner = {"block_function_composite": {"root": root}, "block_function_op_name": "Layer"}
    return function(uid, BLOCK) | lists | inner


def written(folder, *functions):
    x = {"uid": "x", "kind": 0, "data_type": 1, "shape": (2,), "dynamic_axis": []}
    model = {"root": functions[-1]["uid"], "inputs": [x], "primitive_functions": list(functions)}
    (folder / "m.model").write_bytes(dictionary(model))
    return folder / "m.model"


NEGATE, TANH, SUM_ALL, PLUS, PAST_VALUE, PASS, BLOCK = 0, 2, 18, 19, 37, 56, 57


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([function("a", TANH, "b"), function("b", TANH, "a")], "cycle"),
        ([block("a", "b"), block("b", "a")], "cycle"),
        ([function("a", TANH, "b")], "nothing in the model makes 'b_Output_0'"),
        ([function("a", TANH, "x"), function("a", TANH, "x")], "two functions"),
        ([function("a", 200, "x")], "Operator200"),
        ([function("a", TANH, "x", steepness=2)], "'steepness'"),
        ([function("a", PLUS)], "lacks its input 0"),
        ([function("a", PAST_VALUE, "b"), function("b", TANH, "a")], "initial state"),
        (
            [function("a", PAST_VALUE, "b", "x", offset=10**9), function("b", TANH, "a")],
            "reach back",
        ),
    ],
)
def test_damage(functions, cause, tmp_path):
    assert cause in refused(written(tmp_path, *functions))


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    names = ["x", *map(str, range(20_000))]
    chain = [function(name, NEGATE, before) for before, name in itertools.pairwise(names)]
    chain += [function("p", PASS, names[-1]), function("b0", SUM_ALL, "p")]
    blocks = [block(f"b{i + 1}", f"b{i}") for i in range(20_000)]
    model = written(tmp_path, *chain, *blocks)
    assert_close(run_nnferry(model, {"input_0": np.float32([1, 2])}), [np.float32(3)])
