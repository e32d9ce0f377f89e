"""Models from every source that the tests have, held to a profile's promise.

What a profile certifies, the hardware's own tool must take, with the source's numbers. A model
passes, is refused with a list of obstacles, or is wrong.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from support import corpus
from support.expected import assert_listed
from support.hardware import RUNNERS, Rejected
from support.measure import TOLERANCE, error
from support.onnx_node_cases import HALF_TOLERANCE, NodeCase, Tally
from support.program import nnferry
from support.random_graphs import RandomGraph
from support.runtimes import Arrays, run_onnx, run_tflite
from support.tflite_cases import CASES
from support.tflite_models import TfliteGraph, as_list

# A hybrid layer's source rounds its float input on the fly, and a profile's float layer doesn't.
HYBRID_TOLERANCE = 0.03
# The refusals that only a profile brings about.
UNFIT = ("it doesn't fit", "one integer output would lose")
# Kernels round differently, and that noise adds to the quantization's own.
SLACK_DECIBELS, GOOD_DECIBELS = 6, 25
# Models that amplify the rounding of integer kernels, so that runtimes differ on the source file
# too, and by how many steps they may be off.
AMPLIFYING = {
    "tflite/mlperf-resnet8-int8": 1,
    "tflite/mnist-lstm-int8": 8,
    "tflite/mobilenet-v1-025-uint8": 4,
}


@dataclass
class Trial:
    name: str
    source: Path
    inputs: Arrays
    wanted: list[np.ndarray]
    flags: list[object] = field(default_factory=list)
    tolerance: float = TOLERANCE
    steps: int = 0  # by how much integers may differ


def shape_flags(inputs: Arrays) -> list[str]:
    shapes = {name: ",".join(map(str, value.shape)) for name, value in inputs.items()}
    return [word for name, text in shapes.items() if text for word in ("--shape", f"{name}={text}")]


def of_corpus(names: Iterable[str]) -> Iterator[Trial]:
    """A case without reference outputs is held to its plain conversion."""
    for name in names:
        about, model = corpus.description(name), corpus.model_of(name)
        flags = list(about.get("flags", []))
        if about["weights"]:
            flags += ["--weights", corpus.corpus(name) / about["weights"]]
        is_bare = about["format"] == "tensorflow" and not model.is_dir()
        if is_bare:
            flags += [word for spec in about["inputs"] for word in ("--input", spec["name"])]
        if is_bare or about["format"] in ("caffe", "darknet", "mxnet"):
            flags += [word for output in about["outputs"] for word in ("--output", output)]
        if about["reference"]:
            inputs, outputs = corpus.reference(name)
            wanted = list(outputs.values())
        else:
            random, wanted = np.random.default_rng(0), []
            inputs = {
                spec["name"]: random.random(spec["shape"], np.float32) for spec in about["inputs"]
            }
        tolerance = about.get("tolerance", TOLERANCE)
        yield Trial(name, model, inputs, wanted, flags + shape_flags(inputs), tolerance)


def of_builtins(names: Iterable[str], folder: Path) -> Iterator[Trial]:
    """Each output of a TFLite case by itself, so that one that is refused hides no other."""
    for name in names:
        graph = TfliteGraph()
        source = graph.save(folder / "source.tflite", *as_list(CASES[name](graph)))
        outputs = run_tflite(source, graph.feeds, reference_kernels=name != "local_response")
        tolerance = HYBRID_TOLERANCE if "hybrid" in name else TOLERANCE
        for index, (output, wanted) in zip(graph.subgraph.outputs, outputs.items(), strict=True):
            steps = int(bool(graph.subgraph.tensors[index].quantization))
            flags = ["--output", output, *shape_flags(graph.feeds)]
            yield Trial(f"{name}/{output}", source, graph.feeds, [wanted], flags, tolerance, steps)


def of_node_cases(cases: Iterable[NodeCase], folder: Path) -> Iterator[Trial]:
    for case in cases:
        source = folder / "source.onnx"
        source.write_bytes(case.model)
        is_half = any(wanted.dtype == np.float16 for wanted in case.outputs)
        tolerance = HALF_TOLERANCE if is_half else max(TOLERANCE, case.rtol)
        yield Trial(case.name, source, case.inputs, case.outputs, tolerance=tolerance)


def of_random_graphs(seeds: Iterable[int], folder: Path) -> Iterator[Trial]:
    for seed in seeds:
        graph = RandomGraph(seed, ("equal", "unequal")[seed % 2])
        source, inputs = graph.save(folder / "source.onnx"), graph.feeds[0]
        yield Trial(str(seed), source, inputs, list(run_onnx(source, inputs).values()))


def quantized(trials: Iterable[Trial], folder: Path) -> Iterator[Trial]:
    """Each in int8, calibrated on its own input."""
    for trial in trials:
        samples = folder / "samples.npz"
        np.savez(samples, **{name: value[None] for name, value in trial.inputs.items()})
        yield replace(trial, flags=[*trial.flags, "--quantize", "int8", "--calibrate", samples])


def stored(value: np.ndarray, spec: dict) -> np.ndarray:
    """`value` in the type of an input of the summary."""
    if "scale" in spec and value.dtype.kind == "f":
        limits = np.iinfo(spec["dtype"])
        value = np.clip(
            np.round(value / spec["scale"]) + spec["zero_point"], limits.min, limits.max
        )
    return value.astype(spec["dtype"])


def excess_noise(got: np.ndarray, wanted: np.ndarray, spec: dict, cost: dict) -> str:
    """Empty if a newly quantized output is as good as the summary says, or is good anyway."""
    real = (got.astype(np.float64) - spec.get("zero_point", 0)) * spec.get("scale", 1)
    noise, signal = np.square(real - wanted).sum(), np.square(wanted, dtype=np.float64).sum()
    promised = min((cost["snr"] or 0) - SLACK_DECIBELS, GOOD_DECIBELS)
    is_good = noise * 10 ** (promised / 10) <= max(signal, 1e-6)
    return "" if is_good else f"{10 * np.log10(signal / noise):.1f} dB, not {cost['snr']}"


def difference(trial: Trial, got: np.ndarray, wanted: np.ndarray) -> str:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{list(got.shape)} is not {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype.kind == "f":
        # The reference kernels of ADD and MUL clamp an infinity to the largest number.
        got = np.where(np.abs(got) == np.finfo(got.dtype).max, np.copysign(np.inf, got), got)
        return "" if (found := error(got, wanted)) <= trial.tolerance else f"off by {found:.3g}"
    steps = np.abs(got.astype(np.int64) - wanted.astype(np.int64)).max(initial=0)
    return "" if steps <= trial.steps else f"off by {steps} steps"


def judge(trial: Trial, profile: str, folder: Path) -> tuple[str, str]:
    result = folder / "result.tflite"
    words = ["convert", trial.source, *trial.flags, "-o", result, "--no-verify", "--json"]
    done = nnferry(*words, "--profile", profile, status=None)
    if done.returncode:
        is_unfit = done.returncode == 1 and any(reason in done.stderr for reason in UNFIT)
        is_refused = is_unfit or done.returncode == nnferry(*words, status=None).returncode == 1
        return "refused" if is_refused else "wrong", done.stderr
    summary = json.loads(done.stdout)
    given = trial.inputs | {f"{name}:0": value for name, value in trial.inputs.items()}
    if "state_file" in summary:  # hardware that keeps no state is given it
        given |= np.load(summary["state_file"])
    inputs = {spec["name"]: stored(given[spec["name"]], spec) for spec in summary["inputs"]}
    try:
        got = list(RUNNERS[profile](result, inputs).values())
    except (Rejected, RuntimeError, ValueError) as failure:
        return "wrong", str(failure)
    if not (wanted := trial.wanted):
        nnferry(*words)
        wanted = list(run_tflite(result, inputs).values())
    elif "state_file" in summary:
        got = got[: -len(summary["state"])]
    if "quantization" in summary:
        rows = zip(got, wanted, summary["outputs"], summary["quantization"]["outputs"], strict=True)
        faults = [excess_noise(*row) for row in rows]
    else:
        faults = [difference(trial, *pair) for pair in zip(got, wanted, strict=True)]
    return ("wrong", "; ".join(filter(None, faults))) if any(faults) else ("passed", "")


def sweep(trials: Iterable[Trial], profile: str, folder: Path) -> Tally:
    tally, amplified = Tally(), []
    for trial in trials:
        outcome, reason = judge(trial, profile, folder)
        if outcome == "wrong" and trial.name in AMPLIFYING:
            amplified.append(trial.name)
            outcome, reason = judge(replace(trial, steps=AMPLIFYING[trial.name]), profile, folder)
        getattr(tally, outcome)[trial.name] = reason
    print(profile, tally.counts())
    if tried := AMPLIFYING.keys() & tally.passed.keys():
        assert_listed(f"amplifying-{profile}", tried, tried & set(amplified))
    return tally
