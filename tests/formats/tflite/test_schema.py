"""The tables of src/formats/tflite against the schemas in the formats' own packages."""

import inspect
import json
import re
import subprocess

import pytest

from support.tflite_models import SOURCES, camel_case, circle_schema, litert_schema
from support.tools import built

SLOT = re.compile(
    r"def \w+?Add(\w+)\(builder, \w+\):\s+builder\.Prepend(\w+)Slot\((\d+), .*, ([^,]+)\)$", re.M
)
KINDS = {
    "Int8": "byte",
    "Bool": "byte",
    "Int32": "int",
    "Float32": "float",
    "UOffsetTRelative": "vector",
}
# The prefix of each enumeration of slots in schema.h.
SLOTS_OF = {
    "MODEL": "Model",
    "OPERATOR_CODE": "OperatorCode",
    "SUB_GRAPH": "SubGraph",
    "TENSOR_MAP": "TensorMap",
    "TENSOR": "Tensor",
    "QUANTIZATION": "QuantizationParameters",
    "BLOCKWISE": "BlockwiseQuantization",
    "SPARSITY": "SparsityParameters",
    "DIMENSION": "DimensionMetadata",
    "OPERATOR": "Operator",
    "COMPOSITE": "StableHLOCompositeOptions",
    "BUFFER": "Buffer",
    "METADATA": "Metadata",
    "SIGNATURE_DEF": "SignatureDef",
}


@pytest.fixture(scope="module")
def ours():
    return json.loads(
        subprocess.run([built("tool_dump_tflite_schema")], check=True, capture_output=True).stdout
    )


def member(schema, name):
    """circle-schema has a module for each table, and LiteRT one for all."""
    found = getattr(schema, name)
    return getattr(found, name, found)


def fields_of(schema, table):
    """By slot: the name in lower case, the kind and the default."""
    owner = getattr(schema, table) if inspect.ismodule(getattr(schema, table)) else schema
    adders = [
        function for name, function in vars(owner).items() if re.fullmatch(rf"{table}Add\w+", name)
    ]
    found = [SLOT.search(inspect.getsource(adder).strip()).groups() for adder in adders]
    return {
        int(slot): (name.lower(), KINDS.get(kind), float(default))
        for name, kind, slot, default in found
    }


def codes_of(schema, enumeration):
    return {
        name: code
        for name, code in vars(member(schema, enumeration)).items()
        if isinstance(code, int)
    }


def test_builtins_and_their_options(ours):
    for builtin in ours["builtins"]:
        schema = circle_schema() if builtin["code"] < 0 else litert_schema()
        assert codes_of(schema, "BuiltinOperator")[builtin["name"]] == builtin["code"]
        assert codes_of(schema, "BuiltinOptions")[builtin["options"]] == builtin["union_type"]
        if builtin["fields"]:
            fields = {
                slot: (camel_case(name).lower(), kind, default)
                for slot, (name, kind, default) in enumerate(builtin["fields"])
                if name != "deprecated"
            }
            # A file that sets a later field is refused.
            assert fields.items() <= fields_of(schema, builtin["options"]).items(), builtin["name"]


@pytest.mark.parametrize("schema", [litert_schema, circle_schema])
def test_every_builtin_has_a_name(ours, schema):
    theirs = codes_of(schema(), "BuiltinOperator")
    del theirs["PLACEHOLDER_FOR_GREATER_OP_CODES"]
    assert (
        theirs.items() <= {builtin["name"]: builtin["code"] for builtin in ours["builtins"]}.items()
    )


def test_tensor_types(ours):
    theirs = codes_of(litert_schema(), "TensorType")
    assert {name.upper(): code for code, name in enumerate(ours["types"])} == theirs


def test_slots():
    checked = set()
    for body in re.findall(r"enum \{([^}=]*)\};", (SOURCES / "schema.h").read_text()):
        names = re.findall(r"\w+", body)
        prefix = next((prefix for prefix in SLOTS_OF if names[0].startswith(prefix + "_")), None)
        if prefix:
            theirs = fields_of(litert_schema(), SLOTS_OF[prefix])
            for slot, name in enumerate(names):
                field = name.removeprefix(prefix).replace("_", "").lower()
                assert field.startswith("deprecatedtag") or theirs[slot][0] == field
            checked.add(prefix)
    assert checked == set(SLOTS_OF)
