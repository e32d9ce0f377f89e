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

ENVIRONMENTS = {"micro": "tflite_micro", "vela": "vela"}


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
        raise Rejected(f"{tool} exits {status}: {said.partition('Traceback')[0] or said[-500:]}")
    return said


def check_analysis(text: str) -> None:
    """`text` is what the analyzer prints with gpu_compatibility=True."""
    if "looks compatible with GPU delegate" not in text:
        raise Rejected("\n".join(re.findall(".*\nGPU COMPATIBILITY WARNING.*", text)) or text)


def run_gpu(path: Path, inputs: Arrays) -> Arrays:
    """LiteRT's copy of the analyzer passes the model, and the numbers are the CPU's."""
    from ai_edge_litert import _pywrap_analyzer_wrapper as analyzer

    check_analysis(analyzer.ModelAnalyzer(str(path), True, True))
    return run_tflite(path, inputs, reference_kernels=True)


def run_micro(path: Path, inputs: Arrays) -> Arrays:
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
