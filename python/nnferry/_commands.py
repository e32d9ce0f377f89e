"""The public functions. Their keywords are listed in _keywords.py."""

import dataclasses
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnferry._flags import Arrays, Data, FilePath, call, is_path, run_model
from nnferry._keywords import (
    ConvertKeywords,
    InspectKeywords,
    RunKeywords,
    VerifyKeywords,
    ViewKeywords,
    showing,
)
from nnferry._live import save_live_model
from nnferry._results import (
    Conversion,
    Inspection,
    MismatchError,
    Result,
    UsageError,
    Verification,
    conversion_of,
    inspection_of,
    verification_of,
)
from nnferry._runtimes import check_in_runtimes

if TYPE_CHECKING:  # Python 3.10 lacks it
    from typing_extensions import Unpack


@showing(ConvertKeywords)
def convert(
    model: object,
    example_inputs: object = None,
    output: FilePath | None = None,
    *,
    dynamic_shapes: object = None,
    **flags: "Unpack[ConvertKeywords]",
) -> Conversion:
    """Convert a file, a PyTorch module or a Keras model, and check the result against it.

    convert(model, output) is short for convert(model, output=output).

    `example_inputs` are the arguments of one call: a tensor, a tuple or a dictionary. PyTorch needs
    them to trace a module, and `dynamic_shapes` is that of torch.export. The check runs on them,
    unless `data` is given.
    """
    if output is None and is_path(example_inputs):
        example_inputs, output = None, example_inputs
    if output is None:
        raise UsageError("convert needs the file to write, as in convert(model, 'model.tflite')")
    with tempfile.TemporaryDirectory(prefix="nnferry-") as folder:
        if not is_path(model):
            model, example_inputs = save_live_model(
                model, example_inputs, dynamic_shapes, Path(folder)
            )
        elif dynamic_shapes is not None:
            raise UsageError("dynamic_shapes is for a PyTorch module; for a file, give shape")
        given: dict[str, Any] = dict(flags)
        if flags.get("data") is None and not flags.get("no_verify"):
            given["data"] = example_inputs
        return conversion_of(call("convert", model, output, **given))


@showing(InspectKeywords)
def inspect(model: FilePath, **flags: "Unpack[InspectKeywords]") -> Inspection:
    """A model's interface, operators and size, and the formats that it converts to."""
    return inspection_of(call("inspect", model, **flags))


@showing(RunKeywords)
def run(model: FilePath, data: Data | None = None, **flags: "Unpack[RunKeywords]") -> Arrays:
    """A model's outputs, by name and in order."""
    return run_model(model, data, **flags)


@showing(VerifyKeywords)
def verify(
    model: FilePath,
    other: FilePath,
    data: Data | None = None,
    *,
    runtimes: bool = False,
    **flags: "Unpack[VerifyKeywords]",
) -> Verification:
    """Run two models on the same input, and raise MismatchError if their numbers differ.

    With `runtimes`, each file also runs in its format's own runtime, if that is installed.
    """
    if runtimes and is_path(data) and Path(data).suffix not in (".npy", ".npz"):
        raise UsageError("with runtimes=True, data must be arrays, or an .npz or .npy file")
    found = verification_of(call("verify", model, other, data=data, **flags))
    if not runtimes:
        return found
    checks = check_in_runtimes(Path(model), Path(other), data, found.tolerance or 0, flags)
    lines = "".join(f"  runtime     {check}\n" for check in checks)
    found = dataclasses.replace(found, runtimes=checks, summary=found.summary + lines)
    for check in checks:
        if check.status == "mismatch":
            raise MismatchError(str(check), dataclasses.replace(found, status="mismatch"))
    return found


@showing(ViewKeywords)
def view(
    model: FilePath,
    output: FilePath,
    *,
    other: FilePath | None = None,
    **flags: "Unpack[ViewKeywords]",
) -> Result:
    """Draw a model into an .html, .svg or .dot file; beside `other`, with each layer's error."""
    return call("view", model, other, output, **flags)


def include_folder() -> Path:
    """Where nnferry.h is, for compiling a plugin."""
    return Path(__file__).with_name("include")
