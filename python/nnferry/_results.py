"""What the commands return and raise."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Outcome = Literal["passed", "rounding", "unchecked", "mismatch", "skipped"]


@dataclass(frozen=True)
class Result:
    """`summary` is what the command prints, and `json` all that it prints with --json."""

    summary: str = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    @property
    def notices(self) -> list[str]:
        return list(self.json["notices"])

    def __str__(self) -> str:
        return self.summary.rstrip()


@dataclass(frozen=True)
class TensorType:
    """A free size is a string. A quantized tensor has a scale and a zero point."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    scale: float | None = None
    zero_point: int | None = None


@dataclass(frozen=True)
class State(TensorType):
    """One thing that a model remembers. If it is explicit, it is an `input` and an `output`."""

    input: str | None = None
    output: str | None = None


@dataclass(frozen=True)
class Signature:
    """One of several ways to call a model."""

    name: str
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    state: tuple[State, ...]


@dataclass(frozen=True)
class RuntimeCheck:
    """One file in a real runtime, against nnferry's own reading of that file."""

    file: Path
    runtime: str | None
    status: Outcome
    error: float | None = None
    reason: str | None = None

    def __str__(self) -> str:
        place = f" in {self.runtime}" if self.runtime else ""
        error = "" if self.error is None else f", largest error {self.error:.2g}"
        reason = f": {self.reason}" if self.reason else ""
        return f"{self.file}{place}: {self.status}{error}{reason}"


@dataclass(frozen=True)
class Verification(Result):
    """An error is max|a - b| / max|a|. `layer` names the first one that differs."""

    status: Outcome
    error: float | None
    tolerance: float | None
    reason: str | None
    layer: str | None
    output_errors: dict[str, float | None]
    layer_errors: dict[str, float | None] = field(repr=False)  # under layers=True
    runtimes: tuple[RuntimeCheck, ...] = ()


@dataclass(frozen=True)
class Conversion(Result):
    """`state_file` holds what explicit state starts as. `signatures` is empty if there is one.

    `module_verification` compares a model that was given in memory with its export.
    """

    file: Path
    source_format: str
    target_format: str
    bytes: int
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    operators_before: int
    operators_after: int
    transposes: int
    verification: Verification
    seconds: float
    state: tuple[State, ...] = ()
    state_file: Path | None = None
    signatures: tuple[Signature, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict, repr=False)
    module_verification: Verification | None = None


@dataclass(frozen=True)
class Inspection(Result):
    """`macs` is None with free sizes. `refusals` says why a format is not among `targets`."""

    format: str
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    operators: dict[str, int]
    parameters: int
    parameter_bytes: int
    macs: int | None
    targets: tuple[str, ...]
    refusals: dict[str, str] = field(repr=False)
    state: tuple[State, ...] = ()
    signatures: tuple[Signature, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict, repr=False)


class Error(Exception):
    """A command has failed, and has written nothing."""


class ModelError(Error):
    """The model can't be read or converted."""


class UsageError(Error, ValueError):
    """The request makes no sense, whatever the model."""


class MismatchError(Error):
    """The numbers differ."""

    def __init__(self, message: str, verification: Verification | None = None) -> None:
        super().__init__(message)
        self.verification = verification


def tensor_types(items: list[dict[str, Any]]) -> tuple[TensorType, ...]:
    return tuple(
        TensorType(t["name"], t["dtype"], tuple(t["shape"]), t.get("scale"), t.get("zero_point"))
        for t in items
    )


def state_of(found: dict[str, Any]) -> tuple[State, ...]:
    pieces = zip(tensor_types(found["state"]), found["state"], strict=True)
    return tuple(
        State(**vars(tensor), input=item.get("input"), output=item.get("output"))
        for tensor, item in pieces
    )


def signatures_of(found: dict[str, Any]) -> tuple[Signature, ...]:
    return tuple(
        Signature(s["name"], tensor_types(s["inputs"]), tensor_types(s["outputs"]), state_of(s))
        for s in found.get("signatures", [])
    )


def verification_of(result: Result) -> Verification:
    found = result.json["verification"]
    return Verification(
        result.summary,
        result.json,
        status=found["status"],
        error=found.get("error"),
        tolerance=found.get("tolerance"),
        reason=found.get("reason"),
        layer=found.get("layer"),
        output_errors={output["name"]: output["error"] for output in found.get("outputs", [])},
        layer_errors={layer["value"]: layer["error"] for layer in found.get("layers", [])},
    )


def conversion_of(result: Result) -> Conversion:
    found = result.json
    return Conversion(
        result.summary,
        found,
        file=Path(found["file"]),
        source_format=found["from"],
        target_format=found["to"],
        bytes=int(found["bytes"]),
        inputs=tensor_types(found["inputs"]),
        outputs=tensor_types(found["outputs"]),
        operators_before=found["operators_before"],
        operators_after=found["operators_after"],
        transposes=found["transposes"],
        verification=verification_of(result),
        seconds=found["seconds"],
        state=state_of(found),
        state_file=Path(found["state_file"]) if "state_file" in found else None,
        signatures=signatures_of(found),
        metadata=found.get("metadata", {}),
    )


def inspection_of(result: Result) -> Inspection:
    found = result.json
    targets = found["targets"].items()
    return Inspection(
        result.summary,
        found,
        format=found["format"],
        inputs=tensor_types(found["inputs"]),
        outputs=tensor_types(found["outputs"]),
        operators=found["operators"],
        parameters=int(found["parameters"]),
        parameter_bytes=int(found["parameter_bytes"]),
        macs=None if found["macs"] is None else int(found["macs"]),
        targets=tuple(name for name, target in targets if target["accepts"]),
        refusals={name: target["reason"] for name, target in targets if not target["accepts"]},
        state=state_of(found),
        signatures=signatures_of(found),
        metadata=found.get("metadata", {}),
    )
