"""Operators that work in place, through any chain of views, against PyTorch."""

import random

import pytest
import torch

from support.program import refusal
from support.pytorch_operator_cases import inputs_of
from support.pytorch_programs import as_module, assert_matches, export, reference

pytestmark = pytest.mark.frameworks

# Each takes a tensor with at least one axis. Some give views, some copies, and some either.
STEPS = [
    lambda t: t[1:],
    lambda t: t[..., ::2],
    lambda t: t[-1] if t.ndim > 1 else t[None],
    lambda t: t.transpose(0, -1),
    lambda t: t.movedim(0, -1),
    lambda t: t.reshape(-1),
    lambda t: t.reshape(t.shape[::-1]),
    lambda t: t.flatten(t.ndim // 2),
    lambda t: t.contiguous(),
    lambda t: t.chunk(2, -1)[-1],
    lambda t: t.diagonal() if t.ndim > 1 else t.detach(),
    lambda t: t.float(),
    lambda t: t.to(torch.float32, copy=True),
    lambda t: t.expand(1, *t.shape),
    lambda t: t[[0]],
    lambda t: torch.nn.functional.dropout(t, training=False),
]
CHANGES = [
    lambda t: t.add_(1),
    lambda t: t.mul_(t.sum().tanh()),
    lambda t: t.copy_(t.flip(-1)),
    lambda t: t.relu_(),
    lambda t: t.masked_fill_(t > 0.5, -2),
    lambda t: t[:1].zero_(),
]


def random_program(seed):
    def program(m):
        chance = random.Random(seed)
        tensors = [m.view(2, 3, 4) * 1]
        for _ in range(10):
            tensor = chance.choice(tensors[-3:] if chance.random() < 0.6 else tensors)
            if chance.random() < 0.4:
                chance.choice(CHANGES)(tensor)
            elif (made := chance.choice(STEPS)(tensor)).numel():
                tensors.append(made)
        return tensors

    return program


def test_random_programs(tmp_path):
    module = as_module({f"seed{seed}": random_program(seed) for seed in range(40)})
    source = export(module, inputs_of(), tmp_path / "model.pt2")
    assert_matches(source, [reference(module, inputs_of())])


def assignments(x, y, mask, i):
    z = x.clone()
    before = z + 0
    z[:, 0] = y[:, 1]
    z[..., 1::2] += 1
    z[mask] = 0.5
    z[0, i] = y[1, :3]
    z[1][y[0] > 0] *= 2
    return before, z


def under_no_grad(x):
    z = x * 2
    row = z[0]
    with torch.no_grad():
        row.sub_(z[1])
        column = z[:, 1]
    column.neg_()
    return z, row


def with_new_shape(m):
    z = m + 1
    z.t_().unsqueeze_(0)[0, 1].fill_(3)
    return z


def into_out(m, v):
    z = torch.zeros(4, 6)
    torch.add(v, 1, out=z[2])
    return z + m


def of_integers(n, mask):
    z, kept = n.clone(), mask.clone()
    kept &= n > 0
    z[0] //= 2
    z.clamp_(min=-3).abs_()
    return z, kept


@pytest.mark.parametrize("decomposed", [False, True])
def test_usual_spellings(tmp_path, decomposed):
    cases = (assignments, under_no_grad, with_new_shape, into_out, of_integers)
    module = as_module({case.__name__: case for case in cases})
    source = export(module, inputs_of(), tmp_path / "model.pt2", decomposed=decomposed)
    assert_matches(source, [reference(module, inputs_of())], flags=["--narrow"])  # int64 is divided


@pytest.mark.parametrize(
    "view",
    [
        lambda z: z.unfold(1, 2, 2),
        lambda z: z.as_strided((2, 2), (6, 1)),
        lambda z: torch.einsum("ij->ji", z),
        lambda z: torch.broadcast_tensors(z, z)[0],
    ],
)
def test_a_write_that_cannot_be_traced_is_refused(tmp_path, view):
    def program(m):
        z = m * 2
        view(z).add_(1)
        return z

    source = export(as_module({"z": program}), inputs_of(), tmp_path / "model.pt2")
    assert "clone() it" in refusal(source, tmp_path / "model.onnx")
