"""Each pass of the pipeline alone, on a graph in the text form."""

import re
import subprocess

import pytest

from support.program import ROOT, convert
from support.tools import built

IMAGE = "input x: float32[1, 2, 4, 4] "
CONV = IMAGE + "constant w: float32[2, 2, 1, 1] = [1, 2, 3, 4] "
BYTES = "input x: int8[4](scale=0.5) "
TANH_OF_BYTES = BYTES + "y: int8[4](scale=1) = Tanh(x)"
THERE_AND_BACK = (
    "a = Transpose(x, permutation=[0, 2, 3, 1]) b = Tanh(a) "
    "y = Transpose(b, permutation=[0, 3, 1, 2])"
)
TOTAL = "input x: float32[4] state total: float32[4] = 0 y = Add(x, total) update total = y"
HALF_TOTAL = TOTAL.replace("= 0", "= 1").replace("32", "16")
RESHAPES = IMAGE + "a = Reshape(x, shape=[2, 16]) y = Reshape(a, shape=[32])"

# For each pass: the format and flags, a graph whose output is y, and the operators that it leaves.
CASES = {
    "place-state": ("onnx", TOTAL, "Add"),
    "expose-noise": ("c", IMAGE + "a = Random(shape=[4]) y = Add(x, a)", "Add"),
    "store-interface": ("tflite io-type=float", TANH_OF_BYTES, "Quantize Tanh Dequantize"),
    "dequantize": ("tflite dequantize", TANH_OF_BYTES, "Dequantize Tanh Quantize"),
    "take-pixels": ("onnx image=x std=2", "input x: float32[1, 3, 5, 6] y = Abs(x)",
        "Transpose Cast Divide Abs"),
    "retype": ("onnx retype=y=float16", IMAGE + "y = Abs(x)", "Abs Cast"),
    "describe": ("onnx", IMAGE + "y = Abs(x)", "Abs"),
    "dequantize-interface": ("tflite dequantize", BYTES + "a = Dequantize(x) y = Tanh(a)", "Tanh"),
    "order-interface": ("onnx io-layout=nhwc", CONV + "y = Conv(x, w)", "Transpose Conv Transpose"),
    "clean": ("onnx", IMAGE + "a = Dropout(x) b = Sin(a) c = Sin(x) y = Add(b, c)", "Sin Add"),
    "bound-sizes": (
        "c",
        "input x: bool[4] a = NonZero(x) y = Reduce(a, axes=[0], reduction=sum)",
        "Cast Reduce Select TopK Reshape Cast Less Select Reduce",
    ),
    "raise": ("onnx", IMAGE + "a = Softplus(x) b = Tanh(a) y = Multiply(b, x)", "Mish"),
    "raise-scatters": (
        "tflite",
        "input x: float32[4, 2] input at: int32[1, 1] input row: float32[1, 2] "
        "y = ScatterNd(x, at, row)",
        "Reshape Scatter",
    ),
    "fold": ("onnx", CONV + "constant k: float32[] = 2 a = Conv(x, w) y = Multiply(a, k)", "Conv"),
    "hoist-slices": (
        "onnx",
        "input x: float32[1, 64, 4] constant w: float32[6, 4] = 1 a = Dense(x, w) "
        "y = Slice(a, starts=[0, 63, 0], shape=[1, 1, 6], steps=[1, 1, 1])",
        "Slice Dense",
    ),
    "join-quantized": (
        "tflite",
        BYTES + "a = Dequantize(x) b = Add(a, a) y: int8[4](scale=1) = Quantize(b)",
        "Add",
    ),
    "narrow-state": (
        "tflite profile=micro narrow",
        "input x: int32[1] state n: int64[1] = 0 a = Cast(n, element=int32) y = Add(x, a) "
        "b = Cast(y, element=int64) update n = b",
        "Cast Cast Add Cast",
    ),
    "cancel-transposes": ("onnx", IMAGE + THERE_AND_BACK, "Tanh"),
    "unshuffle": ("tflite", "input x: float32[1, 4, 2, 2] constant w: float32[3, 4, 1, 1] = 1 "
        "a = ChannelShuffle(x, axis=1, groups=2) y = Conv(a, w)", "Conv"),
    "legalize": ("tflite", IMAGE + "y = Silu(x)", "Sigmoid Multiply"),
    "layout": ("tflite", IMAGE + THERE_AND_BACK, "Tanh"),
    "fold-legally": (
        "tflite",
        "input x: float32[1, 4] y = Transpose(x, permutation=[1, 0])",
        "Reshape",
    ),
    "legalize-transposes": (
        "coreml",
        "input x: float32[2, 2, 2, 2, 2, 2] y = Transpose(x, permutation=[0, 1, 2, 3, 5, 4])",
        "Reshape Transpose Reshape",
    ),
    "clean-legally": ("onnx", RESHAPES, "Reshape"),
    "fuse": (
        "onnx",
        "input x: float32[4] a: int8[4](scale=1) = Quantize(x) b = Dequantize(a) "
        "c = Clip(b, low=0) y: int8[4](scale=1) = Quantize(c)",
        "Clip Quantize",
    ),
    "encode-state": ("coreml", HALF_TOTAL, "Greater Reshape Select Add Maximum"),
    "rename": ("onnx rename=y=z", IMAGE + "y = Abs(x)", "Abs"),
    "name": ("onnx", IMAGE + "y = Abs(x) output x as same", "Abs Identity"),
}  # fmt: skip
REFUSING = "prove-ranges"


def model_of(statements, folder):
    path = folder / "m.nnf"
    path.write_text(f"nnf 2 {statements} output y")
    return path


def run_pass(name, words, statements, folder):
    target, *flags = words.split()
    command = [built("tool_run_pass"), name, target, model_of(statements, folder), *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", CASES)
def test_pass(name, tmp_path):
    words, statements, operators = CASES[name]
    done = run_pass(name, words, statements, tmp_path)
    assert done.returncode == 0, done.stderr
    assert " ".join(re.findall(r"= ([A-Z]\w+)\(", done.stdout)) == operators


def test_state_is_explicit_where_the_target_has_none(tmp_path):
    kept, explicit = (run_pass("place-state", to, TOTAL, tmp_path) for to in ("tflite", "onnx"))
    assert "\nstate total" in kept.stdout and "\ninput total" in explicit.stdout


def test_ranges_decide_whether_32_bits_will_do(tmp_path):
    squared = "input x: {}[4] a = Cast(x, element=int64) y = Multiply(a, a)"
    assert run_pass(REFUSING, "coreml", squared.format("int8"), tmp_path).returncode == 0
    assert "--narrow" in run_pass(REFUSING, "coreml", squared.format("int32"), tmp_path).stderr


def test_the_dump_shows_every_pass_in_order_and_each_has_a_case(tmp_path):
    listed = re.findall(r'\{STAGE_\w+, "(.+?)"', (ROOT / "src/passes/pipeline.c").read_text())
    dump = tmp_path / "passes.txt"
    convert(model_of(RESHAPES, tmp_path), tmp_path / "m.tflite", "--dump-passes", dump)
    assert re.findall(r"^# after (.+)", dump.read_text(), re.MULTILINE) == ["reading", *listed]
    assert set(listed) == {*CASES, REFUSING}


def test_what_is_said_of_an_input_follows_its_name_or_goes_with_it(tmp_path):
    entry = 'metadata "image:{}" = "{{\\"mean\\": [1], \\"std\\": [2]}}" '
    statements = entry.format("x") + entry.format("gone") + IMAGE + "y = Abs(x)"
    described = run_pass("describe", "onnx", statements, tmp_path).stdout
    assert re.findall(r"image:(\w+)", described) == ["x"]
    renamed = run_pass("rename", "onnx rename=x=z", statements, tmp_path).stdout
    assert re.findall(r"(?:image:|input )(\w+)", renamed) == ["z", "gone", "z"]
