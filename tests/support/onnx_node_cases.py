"""ONNX's own tests of single operators, and the verdict on each.

A case passes, is refused with exit 1, or is wrong. Wrong covers other numbers, a crash, a failed
verification, and a file that its runtime can't load or run.
"""

import ctypes
import functools
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from support.expected import assert_listed
from support.generated_c import WARNINGS, call, interface, macros
from support.measure import TOLERANCE, error
from support.ncnn_runtime import run_like
from support.platforms import PLATFORMS
from support.program import ROOT, nnferry
from support.routes import load_arrays
from support.runtimes import Arrays, run_file

PLAIN_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
TRAINING_OR_RANDOM = ("adagrad", "adam", "momentum", "training", "bernoulli", "random")
HALF_TOLERANCE = 1e-2
MOST_FROZEN_ELEMENTS = 64
CASES_IN_A_BATCH = 50


@dataclass
class NodeCase:
    name: str
    model: bytes
    inputs: Arrays
    outputs: list[np.ndarray]
    rtol: float
    atol: float

    def frozen(self, only_settings: bool = False) -> "NodeCase":
        """With the small inputs after the first, such as axes, as constants."""
        model = onnx.load_from_string(self.model)
        inputs = dict(self.inputs)
        for declared in model.graph.input[1:]:
            array = inputs[declared.name]
            is_setting = array.ndim <= 1 and array.dtype.kind != "f"
            if array.size <= MOST_FROZEN_ELEMENTS and (is_setting or not only_settings):
                constant = numpy_helper.from_array(inputs.pop(declared.name), declared.name)
                model.graph.initializer.append(constant)
                model.graph.input.remove(declared)
        return replace(self, model=model.SerializeToString(), inputs=inputs)

    def freed(self) -> "NodeCase":
        """With every size above 1 free, and equal ones under one name."""
        case = self.frozen(only_settings=True)
        model = onnx.load_from_string(case.model)
        for declared in model.graph.input:
            for size in declared.type.tensor_type.shape.dim:
                if size.dim_value > 1:
                    size.dim_param = f"n{size.dim_value}"
        for declared in model.graph.output:
            declared.type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
        return replace(case, model=model.SerializeToString())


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


def run_together(sources: list[Path]) -> Callable[[Path, Arrays], Arrays]:
    """Compiles generated models into one library, which saves a harness and a link for each."""
    path = sources[0].with_suffix(".so")
    compiler = PLATFORMS["quick"].compiler
    call(*compiler, "-std=c99", *WARNINGS, "-shared", "-fPIC", *sources, "-lm", "-o", path)
    library = ctypes.CDLL(str(path))

    def run(source: Path, inputs: Arrays) -> Arrays:
        given, made = interface(source, "INPUT"), interface(source, "OUTPUT")
        assert list(given) == list(inputs)
        for name, array in given.items():
            assert (array.shape, array.dtype) == (inputs[name].shape, inputs[name].dtype)
            array[...] = inputs[name]
        workspace = np.full(int(macros(source)["WORKSPACE_BYTES"]) + 64, 0xFF, np.uint8)
        arrays = [*given.values(), *made.values(), workspace[-workspace.ctypes.data % 64 :]]
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        status = library[f"{source.stem}_run"](*pointers)
        assert status == 0, f"it returns {status}"
        return made

    return run


@dataclass
class Tally:
    passed: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)

    def counts(self) -> dict[str, int]:
        return {outcome: len(names) for outcome, names in vars(self).items()}

    def assert_as_expected(self, list_name: str) -> None:
        """None is wrong, and those that are refused are the ones in that list of tests/expected."""
        assert not self.wrong, "\n".join(f"{name}: {why}" for name, why in self.wrong.items())
        assert_listed(list_name, [*self.passed, *self.refused], self.refused)


def produce(case: NodeCase, result: Path, flags: Sequence[object]) -> tuple[int, str]:
    """Converts a case, or runs it if the result is an archive of outputs."""
    source, given = result.with_name("source.onnx"), result.with_name("given.npz")
    source.write_bytes(case.model)
    command = ["convert", source]
    if result.suffix == ".npz":
        np.savez(given, **case.inputs)
        command = ["run", source, "--data", given]
    done = nnferry(*command, "-o", result, *flags, status=None)
    return done.returncode, done.stderr


def faults_of(case: NodeCase, result: Path, run: Callable[[Path, Arrays], Arrays]) -> str:
    try:
        if result.suffix == ".onnx":
            onnx.checker.check_model(str(result), full_check=True)
        pairs = list(zip(run(result, case.inputs).values(), case.outputs, strict=True))
    except Exception as failure:
        return f"the runtime fails: {failure}"
    return "; ".join(fault for pair in pairs if (fault := difference(case, *pair)))


def judge_batch(
    cases: Sequence[NodeCase], target: str, folder: Path, tally: Tally, flags: Sequence[object]
) -> None:
    """A conversion that is refused is tried again with constants, as exporters write them."""
    produced = {}
    for index, case in enumerate(cases):
        result = folder / f"case{index}.{'npz' if target == 'run' else target}"
        status, message = produce(case, result, flags)
        if status == 1 and target != "run":
            case = case.frozen()
            status, message = produce(case, result, flags)
        if status == 0:
            produced[result] = case
        else:
            (tally.refused if status == 1 else tally.wrong)[case.name] = f"{status} {message}"
    run = (lambda made, _: load_arrays(made)) if target == "run" else run_file
    if target == "c" and produced:
        run = run_together(list(produced))
    for result, case in produced.items():
        if target == "param":
            names = [output.name for output in onnx.load_from_string(case.model).graph.output]
            run = functools.partial(run_like, wanted=dict(zip(names, case.outputs, strict=True)))
        faults = faults_of(case, result, run)
        (tally.wrong if faults else tally.passed)[case.name] = faults


def sweep(cases: Sequence[NodeCase], target: str, folder: Path, *flags: object) -> Tally:
    """Sends the cases through `nnferry run`, or converts them to files that end in `target`."""
    tally = Tally()
    for first in range(0, len(cases), CASES_IN_A_BATCH):
        with tempfile.TemporaryDirectory(dir=folder) as batch:
            judge_batch(cases[first : first + CASES_IN_A_BATCH], target, Path(batch), tally, flags)
    print(target, tally.counts())
    return tally
