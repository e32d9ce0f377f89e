"""Writing Caffe files without Caffe, and having OpenCV or BVLC Caffe run them."""

import json
import re
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from support.environments import python_of
from support.runtimes import Arrays

Weights = dict[str, list[np.ndarray]]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def record(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def blob_message(array: np.ndarray) -> bytes:
    shape = record(7, record(1, b"".join(map(varint, array.shape))))
    return shape + record(8 if array.dtype == np.float64 else 5, array.tobytes())


def caffemodel(weights: Weights) -> bytes:
    return b"".join(
        record(100, record(1, name.encode()) + b"".join(record(7, blob_message(b)) for b in blobs))
        for name, blobs in weights.items()
    )


def seeded(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def noise(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    return seeded(f"{shape}{low}{high}").uniform(low, high, shape).astype(np.float32)


def layer(
    kind: str, settings: str = "", bottoms: str = "x", tops: str = "y", name: str = ""
) -> str:
    """A layer's text. It is named after its first top, since OpenCV asks for layers."""
    links = [f'bottom: "{blob}"' for blob in bottoms.split()]
    links += [f'top: "{blob}"' for blob in tops.split()]
    head = f'name: "{name or tops.split()[0]}" type: "{kind}"'
    return f"layer {{ {head} {' '.join(links)} {settings} }}\n"


def input_layers(inputs: Arrays) -> str:
    sizes = {name: " ".join(f"dim: {n}" for n in x.shape) for name, x in inputs.items()}
    return "".join(
        layer("Input", f"input_param {{ shape {{ {dims} }} }}", "", name)
        for name, dims in sizes.items()
    )


@dataclass
class Net:
    layers: str
    inputs: Arrays
    weights: Weights = field(default_factory=dict)
    outputs: Sequence[str] = ("y",)

    def save(self, path: Path) -> Path:
        path.write_text(input_layers(self.inputs) + self.layers)
        path.with_suffix(".caffemodel").write_bytes(caffemodel(self.weights))
        return path

    @property
    def flags(self) -> list[str]:
        return [word for name in self.outputs for word in ("--output", name)]


Job = tuple[Path, Arrays, Sequence[str]]


def run_in(environment: str, jobs: Sequence[Job]) -> list[Arrays | str]:
    """The named outputs of each model, or the peer's error, from one process of that peer."""
    with tempfile.TemporaryDirectory() as folder:
        orders = []
        for index, (model, inputs, outputs) in enumerate(jobs):
            np.savez(Path(folder, f"{index}.npz"), *inputs.values())
            orders.append([str(model), list(inputs), list(outputs), f"{folder}/{index}"])
        command = [python_of(environment), Path(__file__).with_name("caffe_peer.py"), environment]
        done = subprocess.run(command, input=json.dumps(orders), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        results: list[Arrays | str] = []
        for _, _, outputs, stem in orders:
            if Path(f"{stem}.error").exists():
                results.append(Path(f"{stem}.error").read_text())
                continue
            with np.load(f"{stem}.out.npz") as archive:
                results.append({name: archive[f"arr_{i}"] for i, name in enumerate(outputs)})
        return results


def succeeded(result: Arrays | str) -> Arrays:
    assert not isinstance(result, str), result
    return result


def parse_prototxt(text: str) -> dict:
    """Each field's values as a list; scalars stay text."""
    stack: list[dict] = [{}]
    pattern = r'(\w+)\s*:?\s*\{|(\w+)\s*:\s*"?([^\s"{}]*)"?|(\})'
    for opened, name, value, _ in re.findall(pattern, re.sub(r"#.*", "", text)):
        if opened:
            stack[-1].setdefault(opened, []).append({})
            stack.append(stack[-1][opened][-1])
        elif name:
            stack[-1].setdefault(name, []).append(value)
        else:
            stack.pop()
    return stack[0]


def layer_types(path: Path) -> list[str]:
    return [entry["type"][0] for entry in parse_prototxt(path.read_text())["layer"]]
