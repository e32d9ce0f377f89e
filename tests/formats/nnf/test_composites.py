"""Composite operators against NumPy."""

import numpy as np
import pytest

from support.program import run_nnferry


def run_node(folder, operator, attributes, *operands):
    inputs = {f"x{i}": operand for i, operand in enumerate(operands)}
    lines = [f"input {name}: {x.dtype}{list(x.shape)}" for name, x in inputs.items()]
    node = f"y = {operator}({', '.join(inputs)}, {attributes})"
    (folder / "m.nnf").write_text("\n".join(["nnf 1", *lines, node, "output y"]))
    return run_nnferry(folder / "m.nnf", inputs)["y"]


def random_arrays(*shapes):
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ibh,hjb->jib", [(2, 3, 4), (4, 5, 3)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 6)]),
        ("i...j->j...", [(2, 3, 4, 5)]),
        ("ijiki->kij", [(3, 2, 3, 4, 3)]),
        ("ii", [(4, 4)]),
        ("bA", [(2, 3)]),
        ("i,j->ji", [(2,), (3,)]),
        ("i,i", [(5,), (5,)]),
        (",ij->j", [(), (2, 3)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ab,bcd,de,ea->c", [(2, 3), (3, 4, 5), (5, 6), (6, 2)]),
        ("abcd,dbe->eca", [(2, 3, 4, 5), (5, 3, 6)]),
    ],
)
def test_einsum(tmp_path, equation, shapes):
    operands = random_arrays(*shapes)
    result = run_node(tmp_path, "Einsum", f'text="{equation}"', *operands)
    expected = np.einsum(equation, *operands)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)


def test_attention_shares_heads_and_joins_its_masks(tmp_path):
    q, k, v, noise = random_arrays((2, 6, 4, 3), (2, 2, 5, 3), (2, 2, 5, 7), (2, 1, 4, 5))
    mask = noise > 0
    allowed = mask & np.tri(4, 5, dtype=bool)
    assert not allowed.any(axis=-1).all()
    powers = np.exp(0.5 * q @ k.repeat(3, axis=1).swapaxes(2, 3)) * allowed
    weights = powers / np.maximum(powers.sum(axis=-1, keepdims=True), 1e-30)
    result = run_node(tmp_path, "Attention", "scale=0.5, causal=true", q, k, v, mask)
    np.testing.assert_allclose(result, weights @ v.repeat(3, axis=1), rtol=1e-4, atol=1e-5)


def test_log_softmax_keeps_the_loss_of_a_confident_answer(tmp_path):
    result = run_node(tmp_path, "LogSoftmax", "axes=[0]", np.float32([-40, 0, -41]))
    np.testing.assert_allclose(result, [-40, -np.exp(-40) - np.exp(-41), -41], rtol=1e-6)
