"""MXNet symbols written by hand, and what the `mxnet` package makes of them."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from support.environments import python_of
from support.routes import load_arrays
from support.runtimes import Arrays


def write_symbol(path: Path, steps: list[str], is_old: bool = False) -> None:
    """A step is "Operator input,input key=value ...", and `n0`, `n1`... name the results.

    `n0:1` is a second output, any other input is a variable, and `-` is none. Results that nothing
    uses are the outputs. `is_old` gives the form of the releases before 0.9.
    """
    nodes, places, used = [], {}, set()

    def add(name: str, operator: str, inputs: list[list[int]], keys: dict[str, str]) -> None:
        places[name] = len(nodes)
        node = {"op": operator, "name": name, "inputs": inputs}
        nodes.append(
            node | ({"param": keys, "backward_source_id": -1} if is_old else {"attrs": keys})
        )

    def link(text: str) -> list[int]:
        name, _, output = text.partition(":")
        if name not in places:
            add(name, "null", [], {})
        used.add(name)
        return [places[name], int(output or 0), *([] if is_old else [0])]

    for index, step in enumerate(steps):
        operator, inputs, *keys = step.split()
        links = [link(text) for text in inputs.split(",") if text != "-"]
        add(f"n{index}", operator, links, dict(key.split("=") for key in keys))
    symbol = {
        "nodes": nodes,
        "arg_nodes": [index for index, node in enumerate(nodes) if node["op"] == "null"],
        "heads": [link(name) for name in list(places) if name not in used],
    }
    version = {} if is_old else {"attrs": {"mxnet_version": ["int", 10901]}}
    path.write_text(json.dumps(symbol | version, indent=1))


def mxnet_results(jobs: list[dict[str, Any]]) -> list[tuple[Arrays, list[Any]]]:
    """The inputs and the outputs of each job of mxnet_runner.py."""
    done = subprocess.run(
        [python_of("mxnet"), "-I", Path(__file__).with_name("mxnet_runner.py")],
        input=json.dumps(jobs, default=str),
        capture_output=True,
        text=True,
        env=os.environ
        | {
            "OMP_NUM_THREADS": "1",
            "MXNET_ENGINE_TYPE": "NaiveEngine",
            "MXNET_MKLDNN_ENABLED": "0",
            "MXNET_SUBGRAPH_BACKEND": "NONE",
        },
    )
    assert done.returncode == 0, done.stderr[-2000:]
    stems = [job["stem"] for job in jobs]
    return [
        (load_arrays(Path(f"{stem}.in.npz")), list(load_arrays(Path(f"{stem}.out.npz")).values()))
        for stem in stems
    ]


def shape_flags(inputs: Arrays) -> list[str]:
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
