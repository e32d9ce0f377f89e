"""Time against the number of nodes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.tables import Table, duration, megabytes, ratio
from bench.timing import ROUNDS, Command, time_commands
from support.onnx_models import OnnxGraph
from support.program import PROGRAM

SMALL, LARGE = 10_000, 100_000
CHANNELS = 4


def residual_chain(nodes: int, path: Path) -> Path:
    """Blocks that give every pass some work: folding, fusing, raising and choosing layouts."""
    graph = OnnxGraph()
    x = graph.input(1, CHANNELS, 6, 5)
    while len(graph.nodes) < nodes:
        y = graph.Conv(x, graph.weight(CHANNELS, CHANNELS, 3, 3), pads=[1, 1, 1, 1])
        statistics = [graph.weight(CHANNELS, positive=True) for _ in range(4)]
        y = graph.Relu(graph.BatchNormalization(y, *statistics))
        y = graph.MatMul(graph.Transpose(y, perm=[0, 2, 3, 1]), graph.weight(CHANNELS, CHANNELS))
        y = graph.Transpose(graph.Mul(y, graph.Sigmoid(y)), perm=[0, 3, 1, 2])
        x = graph.Tanh(graph.Add(x, y))
    return graph.save(path, x)


def run() -> Iterator[Table]:
    table = Table(
        "A chain of small residual blocks from ONNX to TFLite, with `--no-verify`: the median of "
        f"{ROUNDS} runs in turns.",
        ["Nodes", "time", f"against {SMALL:,}", "peak memory"],
    )
    with tempfile.TemporaryDirectory() as folder:
        result, commands = Path(folder, "m.tflite"), {}
        for nodes in (SMALL, LARGE):
            source = residual_chain(nodes, Path(folder, f"{nodes}.onnx"))
            words = [PROGRAM, "convert", source, "-o", result, "--no-verify"]
            commands[f"{nodes:,}"] = Command(words, result)
        costs = time_commands(commands)
    base = costs[f"{SMALL:,}"].seconds
    for name, cost in costs.items():
        table.add(
            name, duration(cost.seconds), ratio(cost.seconds, base), megabytes(cost.peak_bytes)
        )
    yield table
