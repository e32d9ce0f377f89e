"""ONNX's own tests of single operators, and the verdict on each.

A case passes, is refused with exit 1, or is wrong. Wrong covers other numbers, a crash, a failed
verification, and a file that its runtime can't load or run.
"""

import functools
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from support.generated_c import run_c
from support.measure import TOLERANCE, error
from support.program import ROOT, nnferry
from support.runtimes import Arrays, run_file

PLAIN_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
TRAINING_OR_RANDOM = ("adagrad", "adam", "momentum", "training", "bernoulli", "random")
HALF_TOLERANCE = 1e-2
MOST_FROZEN_ELEMENTS = 64
# Cases that probe the kernels of a target's runtime, not the file. They are counted apart.
RUNTIME_LIMITS = {
    "test_sce_small_loss": "LogSoftmax rounds a log-probability of -1e-17 to zero",
    "test_expm1_special_values": "LiteRT's EXP and LOG turn infinity or NaN into numbers",
    "test_log1p_special_values": "LiteRT's EXP and LOG turn infinity or NaN into numbers",
    "test_log1p_near_negative_one_float64": "TFLite computes in float32, as the summary says",
}


@dataclass
class NodeCase:
    name: str
    model: bytes
    inputs: Arrays
    outputs: list[np.ndarray]
    rtol: float
    atol: float

    def frozen(self) -> "NodeCase":
        """With the small inputs after the first, such as axes, as constants."""
        model = onnx.load_from_string(self.model)
        inputs = dict(self.inputs)
        for declared in model.graph.input[1:]:
            if inputs[declared.name].size <= MOST_FROZEN_ELEMENTS:
                constant = numpy_helper.from_array(inputs.pop(declared.name), declared.name)
                model.graph.initializer.append(constant)
                model.graph.input.remove(declared)
        content = model.SerializeToString()
        return NodeCase(f"{self.name}_frozen", content, inputs, self.outputs, self.rtol, self.atol)


def as_array(value) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def generate_cases() -> Iterable[NodeCase]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    for test in tests:
        graph = test.model.graph
        types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
        if types <= PLAIN_TYPES and not any(word in test.name for word in TRAINING_OR_RANDOM):
            given, wanted = ([as_array(value) for value in part] for part in test.data_sets[0])
            inputs = dict(zip([value.name for value in graph.input], given, strict=True))
            content = test.model.SerializeToString()
            yield NodeCase(test.name, content, inputs, wanted, test.rtol, test.atol)


@functools.cache
def node_cases() -> list[NodeCase]:
    """Those with plain numeric tensors. Generating them is slow, so the build folder keeps them."""
    kept = ROOT / "build" / f"onnx-{onnx.__version__}-node-cases.pickle"
    if not kept.exists():
        with tempfile.NamedTemporaryFile(dir=kept.parent, delete=False) as file:
            pickle.dump(list(generate_cases()), file)
        Path(file.name).replace(kept)
    return pickle.loads(kept.read_bytes())


def difference(case: NodeCase, got: np.ndarray, wanted: np.ndarray) -> str:
    """Empty if the arrays agree, by ONNX's measure or by ours."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{list(got.shape)} is not {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype.kind != "f":
        unequal = got != wanted
        return f"{got[unequal][:4]} is not {wanted[unequal][:4]}" if unequal.any() else ""
    if np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True):
        return ""
    found = error(got, wanted)
    allowed = HALF_TOLERANCE if wanted.dtype == np.float16 else TOLERANCE
    return "" if found <= allowed else f"off by {found:.3g}"


def verdict(case: NodeCase, command: list, outputs: Callable[[], Arrays]) -> tuple[str, str]:
    done = nnferry(*command, status=None)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 else "wrong", f"{done.returncode} {done.stderr}"
    try:
        pairs = list(zip(outputs().values(), case.outputs, strict=True))
    except Exception as failure:
        return "wrong", f"the runtime fails: {failure}"
    faults = [fault for pair in pairs if (fault := difference(case, *pair))]
    return ("wrong", "; ".join(faults)) if faults else ("passed", "")


def judge(case: NodeCase, target: str, folder: Path) -> tuple[str, str]:
    """Sends a case through `nnferry run`, or converts it to a file ending in `target`."""
    source = folder / "source.onnx"
    source.write_bytes(case.model)
    if target != "run":
        result = folder / f"result.{target}"
        command = ["convert", source, "-o", result]
        run = functools.partial(run_c, platform="quick") if target == "c" else run_file
        return verdict(case, command, lambda: run(result, case.inputs))
    given, made = folder / "given.npz", folder / "made.npz"
    np.savez(given, **case.inputs)
    return verdict(case, ["run", source, "--data", given, "-o", made], lambda: dict(np.load(made)))


@dataclass
class Tally:
    passed: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)
    limited: dict[str, str] = field(default_factory=dict)

    def assert_none_wrong(self, least_share_passed: float) -> None:
        assert not self.wrong, "\n".join(f"{name}: {why}" for name, why in self.wrong.items())
        share = len(self.passed) / (len(self.passed) + len(self.refused))
        assert share >= least_share_passed, f"{share:.1%} pass; refused: {list(self.refused)}"


def sweep(cases: Iterable[NodeCase], target: str, folder: Path) -> Tally:
    """A conversion that is refused is tried again with constants, as exporters write them."""
    tally = Tally()
    for case in cases:
        outcome, reason = judge(case, target, folder)
        if outcome == "refused" and target != "run":
            outcome, reason = judge(case.frozen(), target, folder)
        if target != "run" and "off by" in reason and case.name.startswith(tuple(RUNTIME_LIMITS)):
            outcome = "limited"
        getattr(tally, outcome)[case.name] = reason
    print(target, {outcome: len(names) for outcome, names in vars(tally).items()})
    return tally
