"""PyTorch's operators from .pt2, as exported and as core ATen, against PyTorch."""

import pytest
import torch

from support.program import nnferry
from support.pytorch_operator_cases import GROUPS, inputs_of
from support.pytorch_programs import as_module, assert_matches, export, reference

pytestmark = pytest.mark.frameworks

# Decomposing these would only unroll the steps, or fails in PyTorch.
NOT_DECOMPOSED = ("recurrent", "regions")


@pytest.mark.parametrize("group", GROUPS)
def test_as_exported(tmp_path, group):
    module = as_module(GROUPS[group])
    source = export(module, inputs_of(), tmp_path / "model.pt2")
    flags = ["--narrow"] if group == "elementwise" else []  # it divides int64
    assert_matches(source, [reference(module, inputs_of())], flags=flags)


@pytest.mark.parametrize("group", [group for group in GROUPS if group not in NOT_DECOMPOSED])
def test_decomposed(tmp_path, group):
    module = as_module(GROUPS[group])
    source = export(module, inputs_of(), tmp_path / "model.pt2", decomposed=True)
    assert_matches(source, [reference(module, inputs_of())], targets=())


def test_core_aten_is_read():
    """All but gradients, shuffling, and questions about memory."""
    core = set()
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        operator, _, overload = rest.partition(".")
        if space == "aten":
            found = getattr(getattr(torch.ops.aten, operator), overload or "default")
            if torch.Tag.core in found.tags and "backward" not in operator:
                core.add(operator.removesuffix("_"))
    read = nnferry("ops", "--from", "pytorch").stdout.replace(",", " ").split()
    lacking = {operator for operator in core if f"aten.{operator}" not in read}
    assert lacking == {
        "randperm",
        "sym_is_contiguous",
        "sym_storage_offset",
        "sym_stride",
    }
