"""Holding a protobuf schema of ours against the descriptors in the format's own package:

assert_schema_matches("formats/onnx/schema.h", "OnnxModel", onnx.ModelProto.DESCRIPTOR)
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from support.program import ROOT

IGNORED = 0
# We may read one of a pair as the other: they are the same on the wire.
ALIKE = [{Field.TYPE_STRING, Field.TYPE_BYTES}, {Field.TYPE_INT32, Field.TYPE_ENUM}]


def dump_schema(header: str, message: str) -> dict[str, list[dict[str, Any]]]:
    """The fields of every message that `message` leads to. `header` is a path below src/."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "dump")
        command = [os.environ.get("CC", "cc"), "-I", ROOT / "src", "-I", ROOT / "tests"]
        command += [f'-DHEADER="{header}"', f"-DROOT=SCHEMA({message})", "-o", program]
        subprocess.run([*command, Path(__file__).with_name("dump_schema.c")], check=True)
        return json.loads(subprocess.run([program], check=True, capture_output=True).stdout)


def has_same_default(ours: dict[str, Any], theirs: Any) -> bool:
    default = theirs.default_value
    if isinstance(default, str | bytes):
        return default in (ours["text"], ours["text"].encode())
    precision = np.float32 if theirs.type == Field.TYPE_FLOAT else np.float64
    return precision(ours["initial"]) == precision(default)


def field_faults(ours: dict[str, Any], theirs: Any) -> Iterator[str]:
    if ours["number"] != theirs.number:
        yield f"has number {ours['number']}, not {theirs.number}"
    if ours["type"] == IGNORED:
        return
    is_unparsed = (ours["type"], theirs.type) == (Field.TYPE_BYTES, Field.TYPE_MESSAGE)
    types = {ours["type"], theirs.type}
    repeated = theirs.is_repeated if hasattr(theirs, "is_repeated") else theirs.label == 3
    if len(types) > 1 and types not in ALIKE and not is_unparsed:
        yield f"has type {ours['type']}, not {theirs.type}"
    elif bool(ours["repeated"]) != repeated:
        yield f"should {'' if repeated else 'not '}be repeated"
    elif not repeated and not theirs.message_type and not has_same_default(ours, theirs):
        yield f"should default to {theirs.default_value!r}"
    if theirs.enum_type:
        numbers = {value.name: value.number for value in theirs.enum_type.values}
        for name, number in ours["values"].items():
            if numbers.get(name) != number:
                yield f"gives {name} the number {number}, not {numbers.get(name)}"


def schema_faults(
    header: str, message: str, descriptor: Any, extra: Collection[str] = ()
) -> Iterator[str]:
    messages = dump_schema(header, message)
    pairs = [(message, descriptor)]
    for name, described in pairs:
        for ours in messages[name]:
            field = ours["name"].removesuffix("_")
            theirs = described.fields_by_name.get(field)
            if f"{name}.{field}" in extra:
                continue
            if theirs is None:
                yield f"{name}.{field} is not in {described.full_name}"
                continue
            yield from (f"{name}.{field} {fault}" for fault in field_faults(ours, theirs))
            nested = (ours["nested"], theirs.message_type)
            if all(nested) and nested not in pairs:
                pairs.append(nested)


def assert_schema_matches(
    header: str, message: str, descriptor: Any, extra: Collection[str] = ()
) -> None:
    """`extra` names the fields, as "Message.field", that come from a fork or another version."""
    faults = list(schema_faults(header, message, descriptor, extra))
    assert not faults, "\n".join(faults)
