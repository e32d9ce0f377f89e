"""Convert neural-network models between formats, and check the result.

    nnferry.convert("model.onnx", "model.tflite", shape={"image": (1, 3, 224, 224)})
    nnferry.convert(torch_module, example_inputs, "model.c")

Each function takes the flags of the command of its name as keywords.
"""

from nnferry._commands import convert, include_folder, inspect, run, verify, view
from nnferry._library import VERSION as __version__
from nnferry._results import (
    Conversion,
    Error,
    Inspection,
    MismatchError,
    ModelError,
    Result,
    RuntimeCheck,
    Signature,
    State,
    TensorType,
    UsageError,
    Verification,
)

__all__ = [
    "Conversion",
    "Error",
    "Inspection",
    "MismatchError",
    "ModelError",
    "Result",
    "RuntimeCheck",
    "Signature",
    "State",
    "TensorType",
    "UsageError",
    "Verification",
    "__version__",
    "convert",
    "include_folder",
    "inspect",
    "run",
    "verify",
    "view",
]
