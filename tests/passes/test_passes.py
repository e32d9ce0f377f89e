"""Each file in cases/ is a graph in the text form, and says in a comment what it must become:

    # tflite --io-layout nhwc: CONV_2D ADD

names a target, any flags, and the operators of the result in order. The numbers are checked too:
the target's runtime on the result against the interpreter on the graph as it is written.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from support.measure import assert_close
from support.program import convert, report, run_nnferry
from support.runtimes import onnx_operators, run_file, tflite_operators

CASES = sorted(Path(__file__).with_name("cases").glob("*.nnf"))
OPERATORS = {"tflite": tflite_operators, "onnx": onnx_operators}


def with_random_weights(case, folder):
    """`= random` stands for seeded numbers from 0.5 to 1.5, of either sign in a matrix."""
    random = np.random.default_rng(0)

    def fill(match):
        shape = [int(size) for size in match[1].split(",")]
        signs = random.choice([-1, 1], shape) if len(shape) > 1 else 1
        return f"[{match[1]}] = {(random.uniform(0.5, 1.5, shape) * signs).ravel().tolist()}"

    path = folder / "source.nnf"
    path.write_text(re.sub(r"\[([\d, ]+)\] = random", fill, case.read_text()))
    return path


def random_inputs(source):
    random = np.random.default_rng(1)
    return {
        tensor["name"]: random.standard_normal(
            [n if isinstance(n, int) else 3 for n in tensor["shape"]]
        ).astype(tensor["dtype"])
        for tensor in report("inspect", source)["inputs"]
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(case, tmp_path):
    source = with_random_weights(case, tmp_path)
    inputs = random_inputs(source)
    expectations = re.findall(r"^# (tflite|onnx)(.*): (.*)$", case.read_text(), re.MULTILINE)
    assert expectations
    for target, flags, operators in expectations:
        dump = ("--dump-passes", tmp_path / "passes.txt")
        result = convert(source, tmp_path / f"m.{target}", *flags.split(), *dump)
        assert " ".join(OPERATORS[target](result)) == operators
        if not flags:
            assert_close(run_file(result, inputs), run_nnferry(source, inputs))
