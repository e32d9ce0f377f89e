"""Real models keep their numbers as text, and reading that text changes nothing."""

import pytest

from support.corpus import cases, model_of, reference
from support.measure import assert_close
from support.program import convert, report, run_nnferry

# At free sizes, its branches give results of different ranks.
FLAGS = {"onnx/silero-vad": ("--shape", "input=1,576", "--shape", "state=2,1,128")}


@pytest.mark.parametrize("case", cases("onnx", "traps"))
def test_round_trip(tmp_path, case):
    model, flags = model_of(case), FLAGS.get(case, ())
    first = convert(model, tmp_path / "first.nnf", "--no-verify", *flags)
    second = convert(first, tmp_path / "second.nnf", "--no-verify")
    inputs, _ = reference(case)
    assert_close(run_nnferry(second, inputs), run_nnferry(model, inputs, *flags))
    assert first.read_text() == second.read_text()


@pytest.mark.parametrize("ending", ["nnf", "circle"])
def test_an_output_that_is_an_input_keeps_its_name(tmp_path, ending):
    result = convert(model_of("caffe-text/Input_001"), tmp_path / f"m.{ending}")
    assert [output["name"] for output in report("inspect", result)["outputs"]] == ["data1", "data2"]
