"""The models of tests/data/tfjs-models.zip."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from support.program import ROOT, report
from support.routes import load_arrays
from support.runtimes import Arrays

ARCHIVE = ROOT / "tests" / "data" / "tfjs-models.zip"
with zipfile.ZipFile(ARCHIVE) as listing:
    NAMES = sorted({name.partition("/")[0] for name in listing.namelist()})


def stored(name: str, folder: Path) -> tuple[Path, Arrays, list[np.ndarray]]:
    """Unpacks a model. Returns its file, its inputs, and the outputs that it must give."""
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if n.startswith(f"{name}/")])
    model, arrays = folder / name / "model.json", load_arrays(folder / name / "results.npz")
    specs = report("inspect", model)["inputs"]
    inputs = {spec["name"]: arrays.pop(spec["name"]).astype(spec["dtype"]) for spec in specs}
    return model, inputs, list(arrays.values())


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def node(name: str, operator: str, *inputs: str, **attributes: Any) -> dict[str, Any]:
    return {"name": name, "op": operator, "input": inputs, "attr": attributes}


def shape_message(shape: tuple[int, ...]) -> dict[str, Any]:
    return {"dim": [{"size": str(size)} for size in shape]}


def placeholder(name: str, *shape: int) -> dict[str, Any]:
    kind, sizes = {"type": "DT_FLOAT"}, {"shape": shape_message(shape)}
    return node(name, "Placeholder", dtype=kind, shape=sizes)


def constant(name: str, *shape: int, dtype: str = "DT_FLOAT") -> dict[str, Any]:
    tensor = {"dtype": dtype, "tensorShape": shape_message(shape)}
    return node(name, "Const", value={"tensor": tensor})


def write_model(folder: Path, topology: Any, weights: Arrays, **more: Any) -> Path:
    """`topology` is a list of nodes, or that of a layers model."""
    entries = [{"name": n, "shape": w.shape, "dtype": w.dtype.name} for n, w in weights.items()]
    file = {
        "modelTopology": {"node": topology} if isinstance(topology, list) else topology,
        "weightsManifest": [{"paths": ["model.bin"], "weights": entries}],
    }
    (folder / "model.bin").write_bytes(b"".join(w.tobytes() for w in weights.values()))
    (folder / "model.json").write_text(json.dumps(file | more))
    return folder / "model.json"
