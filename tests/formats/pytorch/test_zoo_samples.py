"""The samples with which PyTorch tests its own operators: each is right or refused.

They have what a model's author rarely thinks of: scalars, empty tensors and every keyword.
"""

import pickle

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from support.environments import CACHE
from support.expected import assert_listed
from support.program import nnferry
from support.pytorch_programs import as_module, differences, export, reference, signature_of
from support.torchscript_modules import loaded_reference, traced_group

pytestmark = pytest.mark.zoo

FOLDER = CACHE / "models" / f"samples-{torch.__version__}"
MOST_SAMPLES = 12
# For exported and for traced files: what PyTorch can't save, and what nnferry refuses.
LISTS = {
    "pt2": ("samples-not-exported", "samples-pytorch"),
    "pt": ("samples-not-traced", "samples-torchscript"),
}
# Their results are random, or whatever was in memory.
UNDEFINED = ("empty", "dropout", "rrelu", "resize", "unpool", "fractional", "rand", "lowrank")
RANDOM = {
    "bernoulli",
    "cauchy",
    "exponential",
    "geometric",
    "log_normal",
    "multinomial",
    "normal",
    "uniform",
}
# Sparse tensors; and the order of a NaN, on which runtimes differ.
UNLIKE = {"sparse.sampled_addmm", "sparse.mm", "masked.argmin"}
# Their samples of integers have ties, whose order PyTorch doesn't define.
TIED = ("topk", "kthvalue")


def is_defined(operator):
    return (
        not any(word in operator.name for word in UNDEFINED)
        and operator.name not in RANDOM | UNLIKE
    )


def as_case(operator, sample, title, inputs):
    """Adds the sample's tensors to `inputs`."""
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    names = {i: f"{title}_{i}" for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}
    inputs.update({name: leaves[i].detach().contiguous() for i, name in names.items()})

    def case(*tensors):
        given = dict(zip(names, tensors, strict=True))
        first, rest, keywords = tree_unflatten(
            [given.get(*pair) for pair in enumerate(leaves)], tree
        )
        results = tree_leaves(operator.op(first, *rest, **keywords))
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]

    case.__signature__ = signature_of(names.values())
    return case


def exported(operator, dtype, ending):
    """The file, its inputs and PyTorch's results; or None if PyTorch can't export the samples."""
    path = FOLDER / f"{operator.full_name}-{dtype}.{ending}"
    record = path.with_suffix(".pickle" if ending == "pt2" else ".traced")
    if not record.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        samples, inputs = list(operator.sample_inputs("cpu", getattr(torch, dtype))), {}
        chosen = sorted(
            {*np.linspace(0, len(samples) - 1, min(MOST_SAMPLES, len(samples)), dtype=int)}
        )
        module = as_module(
            {f"s{i}": as_case(operator, samples[i], f"s{i}", inputs) for i in chosen}
        )
        try:
            if ending == "pt2":
                made = (export(module, inputs, path), *reference(module, inputs))
            else:
                made = (traced_group(module, inputs, path), *loaded_reference(path, module, inputs))
        except Exception:
            made = None
        record.write_bytes(pickle.dumps(made))
    return pickle.loads(record.read_bytes())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        pytest.param(operator, dtype, id=f"{operator.full_name}-{dtype}")
        for operator in op_db
        if is_defined(operator)
        for dtype in ("float32", "int64")
        if operator.supports_dtype(getattr(torch, dtype), "cpu")
        and not (dtype == "int64" and operator.name in TIED)
    ],
)
@pytest.mark.parametrize("ending", LISTS)
def test_right_or_refused(tmp_path, operator, dtype, ending):
    made = exported(operator, dtype, ending)
    title = f"{operator.full_name}-{dtype}"
    assert_listed(LISTS[ending][0], [title], [] if made else [title])
    if not made:
        return
    source, inputs, wanted = made
    wrong, refusals = [], []

    def attempt(names):
        """All outputs at once, or else each alone."""
        is_part = len(names) < len(wanted)
        prefix = names[0].split(".")[0] + "_" if is_part else ""
        np.savez(tmp_path / "in.npz", **{k: v for k, v in inputs.items() if k.startswith(prefix)})
        flags = ["--output", *names] if is_part else []
        done = nnferry(
            "run",
            source,
            "--data",
            tmp_path / "in.npz",
            "-o",
            tmp_path / "out.npz",
            *flags,
            status=None,
        )
        assert done.returncode in (0, 1), done.stderr
        if done.returncode == 0:
            with np.load(tmp_path / "out.npz") as got:
                wrong.extend(differences(dict(got), {name: wanted[name] for name in names}))
        elif len(names) > 1 and "can't read these" not in done.stderr:
            for name in names:
                attempt([name])
        else:
            refusals.append(done.stderr.split(f".{ending}: ")[-1].strip())

    attempt(list(wanted))
    assert not wrong
    print(*refusals, sep="\n")
    assert_listed(LISTS[ending][1], [title], [title] if refusals else [])
