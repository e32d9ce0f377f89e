"""The public functions. Their keywords are listed in _keywords.py."""

import dataclasses
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnferry._batches import gathered, may_be_batches
from nnferry._flags import Arrays, Data, FilePath, call, is_path, run_model
from nnferry._keywords import (
    ConvertKeywords,
    InspectKeywords,
    ReadingKeywords,
    RunKeywords,
    VerifyKeywords,
    ViewKeywords,
    showing,
)
from nnferry._live import declared_scaling, save_live_model
from nnferry._live_check import check_reading, data_for_check, verify_live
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


SCALING = ("mean", "std", "image_scale", "image_bias")


def convert_file(
    model: FilePath, example: object, output: FilePath, flags: dict[str, Any]
) -> Conversion:
    if flags.get("data") is None and not flags.get("no_verify"):
        flags["data"] = example
    if may_be_batches(flags.get("calibrate")):
        reading = {name: flags[name] for name in ReadingKeywords.__annotations__ if name in flags}
        found = inspection_of(call("inspect", model, **reading))
        carried = {piece.input for piece in found.state}
        inputs = [tensor for tensor in found.inputs if tensor.name not in carried]
        flags["calibrate"] = gathered(flags["calibrate"], inputs)
    return conversion_of(call("convert", model, output, **flags))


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
    unless `data` is given. A model in memory is also run itself, and compared with its export.
    """
    if output is None and is_path(example_inputs):
        example_inputs, output = None, example_inputs
    if output is None:
        raise UsageError("convert needs the file to write, as in convert(model, 'model.tflite')")
    given: dict[str, Any] = dict(flags)
    if is_path(model):
        if dynamic_shapes is not None:
            raise UsageError("dynamic_shapes is for a PyTorch module; for a file, give shape")
        return convert_file(model, example_inputs, output, given)
    if given.get("image") and all(given.get(name) is None for name in SCALING):
        given |= declared_scaling(model)
    with tempfile.TemporaryDirectory(prefix="nnferry-") as folder:
        saved, arrays = save_live_model(model, example_inputs, dynamic_shapes, Path(folder))
        live = check_reading(model, saved, example_inputs, given)
        done = convert_file(saved, data_for_check(model, saved, arrays, given), output, given)
    if not live:
        return done
    words = live.reason if live.status == "unchecked" else f"largest error {live.error:.1e}"
    line = f"  module      {live.status} against the {type(model).__name__} itself: {words}\n"
    return dataclasses.replace(done, module_verification=live, summary=done.summary + line)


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
    model: object,
    other: object = None,
    data: Data | None = None,
    *,
    runtimes: bool = False,
    **flags: "Unpack[VerifyKeywords]",
) -> Verification:
    """Run two models on the same input, and raise MismatchError if their numbers differ.

    One of them may be a PyTorch module or a Keras model; `data` is then its arguments. Or `expect`
    gives stored outputs in the place of `other`.

    With `runtimes`, each of two files also runs in its format's own runtime, if that is installed.
    """
    if runtimes and not (is_path(model) and is_path(other)):
        raise UsageError("runtimes=True is for comparing two files")
    if is_path(model) and other is None:
        return verification_of(call("verify", model, None, data=data, **flags))
    if not (is_path(model) and is_path(other)):
        live, file = (other, model) if is_path(model) else (model, other)
        if not is_path(file) or flags.get("expect") is not None:
            raise UsageError(
                "a model in memory is compared with a file: verify(module, path, data)"
            )
        return verify_live(live, file, data, flags)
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
