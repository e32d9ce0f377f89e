"""Real models, files as people edit them, and weights that don't fit."""

import pytest

from support.corpus import scoreboard
from support.environments import python_of
from support.measure import assert_close
from support.ncnn_models import Net
from support.program import convert, refusal, report, run_nnferry
from support.routes import assert_routes
from support.runtimes import run_onnx

NET = Net(
    "Convolution 0=4 1=3 5=1 6=108 9=2 -23310=1,0.1 | H108 F4; Pooling 1=2 2=2; Split 1>2;"
    "Convolution 1>1 0=2 1=1 6=8 | T8; Clip 1>1 0=0.0 1=1.0",
    (3, 9, 12),
)


@pytest.fixture
def model(tmp_path):
    return NET.save(tmp_path / "m.param")


def edit(model, old, new):
    assert old in NET.text()
    model.write_text(NET.text().replace(old, new))
    return model


@pytest.mark.parametrize("target", ["run", "tflite", "ncnn"])
def test_scoreboard(target):
    options = {"python": python_of("ncnn")} if target == "ncnn" else {}
    scoreboard(target, "ncnn", **options)


def test_an_image_without_a_shape_has_free_sizes(model):
    assert report("inspect", model)["inputs"][0]["shape"] == [1, 3, "height", "width"]
    assert_routes(model, NET.feeds(), NET.wanted(model))


def test_an_inputs_sizes_are_only_a_default(model):
    edit(model, "0 1 x0", "0 1 x0 0=7 1=6 2=3")
    assert report("inspect", model)["inputs"][0]["shape"] == [1, 3, 6, 7]
    assert_close(run_nnferry(model, NET.feeds(), *NET.flags()), NET.wanted(model))


def test_a_shape_needs_its_batch(model):
    assert "a batch of 1" in refusal(model, model.with_suffix(".onnx"), "--shape=3,9,12")
    Net("ReLU", (2, 3)).save(model)
    assert "--shape x0=1,3,224,224" in refusal(model, model.with_suffix(".onnx"))


def test_weights_are_told_their_model(model):
    message = refusal(model.with_suffix(".bin"), model.with_suffix(".onnx"))
    assert f"only weights; give the model's file, {model}" in message


@pytest.mark.parametrize("shape", [(3, 9, 12), (3, 10, 7)])
def test_blocks_and_filled_padding_at_free_sizes(shape, tmp_path):
    net = Net("Convolution 0=4 1=4 3=2 4=-234 6=192 18=1.5 | T192; Reorg 0=2", shape)
    model = net.save(tmp_path / "m.param")
    assert_routes(model, net.feeds(), net.wanted(model))


def test_a_cut_still_finds_its_weights(model):
    middle = run_nnferry(model, NET.feeds(), "--output=y1_0")
    flags = "--input=y1_0", "--shape=y1_0=1,4,4,5", "--output=y3_0"
    got = run_onnx(convert(model, model.with_suffix(".onnx"), *flags), middle)
    assert_close(got, {"y3_0": NET.wanted(model)["y3_0"]})


def test_the_way_of_typing_changes_nothing(model):
    wanted, text = NET.wanted(model), NET.text()
    for typed in (
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("\n", "\r").strip(),
        "\n" + text.replace(" ", " \t ").replace("\n", " \n\n  "),
        text.replace("-23310=1,0.1", "10=1E-1,").replace("0=0.0", "0=0").replace("2=2", "2=1 2=+2"),
        text.replace(" 1=2", " -23330=4,3,5,4,4 31=1 12=2 29=0 1=2"),
    ):
        model.with_name("m.txt").write_bytes(typed.encode())
        assert_close(run_nnferry(model.with_name("m.txt"), NET.feeds()), wanted)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n6 7", "\n5 7", "line 2 announces 5 layers, but there are 6"),
        ("7767517", "776751", "begins with the line 7767517"),
        ("Pooling", "# Pooling", "line 5: ncnn has no comments"),
        ("Pooling", "pnnx.Expression", "pnnx's own graph"),
        ("Pooling", "pooling", "pooling: 1 node"),
        ("layer1 1 1", "layer1 1 7", "line 5 names fewer"),
        ("layer1 1 1", "layer1 0 1", "line 5 has 'y1_0' where a setting"),
        ("1 1 y0_0", "1 1 y9", "'y9', which nothing in the model makes"),
        ("1=2 2=2", "1 = 2", "a setting has no spaces"),
        ("1=2 2=2", "1=2.0", "would misread the float 2"),
        ("1=2 2=2", "1=2 2=0", "must be positive"),
        ("1=2 2=2", "1=2 29=1", "attribute '29'"),
        ("1=2 2=2", "1=2 32=1", "no key from 0 to 31"),
        ("1=2 2=2", "1=4294967298", "no number of 32 bits"),
        ("1=1.0", "1=6", "write 6.0"),
        ("1=1.0", "1=1,5", "must have one value"),
        ("=1,0.1", "=2,0.1", "announces 2 numbers, but has 1"),
        ("=1,0.1", "=2,0.1,6", "mixes floats and integers"),
        ("6=108", "6=107", "must be a multiple of 36"),
        ("0=2 1=1 6=8", "0=3 1=1 6=12", "cut short"),
        ("0=2 1=1 6=8", "0=1 1=1 6=4", "goes on for 16 more bytes"),
    ],
)
def test_a_bad_edit_is_named(model, old, new, cause):
    assert cause in refusal(edit(model, old, new), model.with_suffix(".onnx"))


def test_the_binary_form_is_named(model):
    model.write_bytes((7767517).to_bytes(4, "little") + bytes(20))
    assert "binary form" in refusal(model, model.with_suffix(".onnx"))


def test_without_weights(model):
    model.with_suffix(".bin").unlink()
    assert "--random-weights" in refusal(model, model.with_suffix(".onnx"))
    outputs = run_nnferry(model, NET.feeds(), "--random-weights")
    assert outputs["y3_0"].std() > 0


def test_a_custom_layer_is_defined(model):
    definition = model.with_name("square.nnf")
    definition.write_text("nnf 1 input x: float32 y = Multiply(x, x) output y")
    wanted = NET.wanted(
        edit(model, "Pooling layer1 1 1 y0_0 y1_0 1=2 2=2", "UnaryOp a 1 1 y0_0 y1_0 0=4")
    )
    edit(model, "Pooling layer1 1 1 y0_0 y1_0 1=2 2=2", "Square a 1 1 y0_0 y1_0")
    assert_close(run_nnferry(model, NET.feeds(), "--define", f"Square={definition}"), wanted)
