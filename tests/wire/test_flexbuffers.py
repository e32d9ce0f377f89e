"""FlexBuffers, against the flatbuffers package."""

import pytest
from flatbuffers import flexbuffers

VALUES = [
    {},
    {"z": 1, "a": -300, "m": 0.5, "flag": True, "none": None, "text": "ü" * 200, "blob": b"\0\1"},
    {"wide": 2**40, "exact": 0.1, "list": [1, "two", [3.5, {"k": []}]]},
    -7,
]


@pytest.mark.parametrize("value", VALUES)
def test_values_survive(transcode, value):
    assert flexbuffers.Loads(transcode("flex", flexbuffers.Dumps(value))) == value


def test_typed_fixed_and_indirect_values(transcode):
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("integers", [1, -2, 70000])
        builder.TypedVectorFromElements("flags", [True, False])
        builder.FixedTypedVectorFromElements("triple", [0.5, 1.5, 2.5])
        builder.IndirectInt("indirect", -5)
        builder.UInt("unsigned", 200)
    data = builder.Finish()
    root = flexbuffers.GetRoot(transcode("flex", data))
    assert root.Value == flexbuffers.Loads(data)
    assert root.AsMap["integers"].IsTypedVector  # found by bisection, so the keys are sorted


def test_deep_nesting_is_refused(transcode):
    value = []
    for _ in range(40):
        value = [value]
    with pytest.raises(ValueError, match="corrupt"):
        transcode("flex", flexbuffers.Dumps(value))


def test_a_shared_string_does_not_unfold_without_bound(transcode):
    builder = flexbuffers.Builder(share_strings=True)
    builder.VectorFromElements(["x" * 10_000] * 10_000)
    with pytest.raises(ValueError, match="corrupt"):
        transcode("flex", builder.Finish())
