"""What coremltools says about a Core ML package."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import coremltools as ct
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import InternalVar


def nested_operations(block: Any) -> Iterator[Any]:
    """Of a block in the file or of one that coremltools has loaded, inner operations first."""
    for operation in block.operations:
        for inner in operation.blocks:
            yield from nested_operations(inner)
        yield operation


def operations_of(path: Path, name: str = "main") -> list[Any]:
    function = ct.utils.load_spec(str(path)).mlProgram.functions[name]
    return list(nested_operations(function.block_specializations[function.opset]))


def operation_names(path: Path) -> set[str]:
    return {operation.type for operation in operations_of(path)}


def assert_type_checks(path: Path) -> None:
    """coremltools infers every type anew, and fails unless it finds those that are declared.

    The package must also spell out each argument that coremltools would, defaults included.
    """
    model = ct.models.MLModel(str(path), skip_model_load=True)
    spec = model.get_spec()
    program = load_program(spec, spec.specificationVersion, model.weights_dir)
    program.validate()
    for name, function in program.functions.items():
        loaded = {each.name: each for each in nested_operations(function)}
        for operation in operations_of(path, name):
            if not operation.outputs:  # it writes a state, and is loaded under another form
                continue
            theirs = loaded[operation.outputs[0].name]
            wanted = {key for key, x in theirs.inputs.items() if not isinstance(x, InternalVar)}
            missing = wanted - {*operation.inputs, *operation.attributes}
            assert not missing, f"{operation.type} lacks {missing}"
