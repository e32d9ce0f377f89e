"""The targets' own checkers, which judge what --profile certifies."""

import atexit
import functools
import re
import subprocess
from pathlib import Path

import numpy as np

from support import hardware_runner
from support.environments import python_of
from support.runtimes import Arrays, load_tflite, run_tflite
from support.tflite_models import parsed

ENVIRONMENTS = {"gpu": "gpu_analyzer", "micro": "tflite_micro", "vela": "vela"}


class Rejected(Exception):
    """The hardware's tool doesn't take a model, and says why."""


@functools.cache
def server(tool: str) -> subprocess.Popen[str]:
    # -P keeps the names of this folder from hiding the tool's own modules.
    command = [python_of(ENVIRONMENTS[tool]), "-P", hardware_runner.__file__, tool]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process


def ask(tool: str, path: Path) -> str:
    process = server(tool)
    print(path, file=process.stdin, flush=True)
    status = int(process.stdout.readline())
    said = Path(f"{path}.log").read_text(errors="replace")
    if status:
        raise Rejected(f"{tool} exits {status}: {said[:300]} ... {said[-300:]}")
    return said


def check_gpu(path: Path) -> None:
    said = ask("gpu", path)
    if "looks compatible with GPU delegate" not in said:
        raise Rejected("\n".join(re.findall(".*\nGPU COMPATIBILITY WARNING.*", said)) or said)
    if any(len(tensor.shape) > 4 for tensor in parsed(path).subgraphs[0].tensors):
        raise Rejected("the delegate takes no tensor of 5 axes, which the analyzer overlooks")


def run_gpu(path: Path, inputs: Arrays) -> Arrays:
    """The analyzer finds nothing, and the numbers are those of LiteRT on the CPU."""
    check_gpu(path)
    return run_tflite(path, inputs, reference_kernels=True)


def run_micro(path: Path, inputs: Arrays) -> Arrays:
    outputs = stream_micro(path, {name: array[None] for name, array in inputs.items()})
    return {name: array[0, ...] for name, array in outputs.items()}


def stream_micro(path: Path, inputs: Arrays) -> Arrays:
    """The first axis of each array counts calls."""
    np.savez(f"{path}.in.npz", *inputs.values())
    ask("micro", path)
    names = [detail["name"] for detail in load_tflite(path, True).get_output_details()]
    with np.load(f"{path}.out.npz") as archive:
        return dict(zip(names, archive.values(), strict=True))


def run_ethos(path: Path, inputs: Arrays) -> Arrays:
    """Vela leaves nothing to the CPU, and the numbers are those of LiteRT's reference kernels."""
    said = ask("vela", path)
    model = parsed(Path(f"{path}.vela", f"{path.stem}_vela.tflite"))
    operators = [op for subgraph in model.subgraphs for op in subgraph.operators or []]
    if any(model.operatorCodes[op.opcodeIndex].customCode != b"ethos-u" for op in operators):
        raise Rejected(f"left to the CPU: {said.partition('Network summary')[0]}")
    return run_tflite(path, inputs, reference_kernels=True)


RUNNERS = {"gpu": run_gpu, "micro": run_micro, "ethos-u": run_ethos}
