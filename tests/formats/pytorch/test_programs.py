"""What a .pt2 file holds besides operators: sizes, subgraphs, weights and its interface."""

import collections
import math
import warnings

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.export import Dim
from torch.nn import functional

from support.measure import assert_close
from support.program import convert, refusal, report, run_nnferry
from support.pytorch_operator_cases import inputs_of
from support.pytorch_programs import (
    as_module,
    assert_matches,
    export,
    layer,
    random_tensor,
    reference,
)
from support.runtimes import onnx_operators, run_file

pytestmark = pytest.mark.frameworks

F = functional
SEQUENCE = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
FREE = {
    **dict.fromkeys(("x", "y", "mask", "tokens"), SEQUENCE),
    "image": {0: SEQUENCE[0], 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},
}


def with_growing_part(x):
    z = x.clone()
    z[:, 1:] += x[:, :-1]
    z[:, -1] = 0
    return z


FREE_SIZES = {
    "shapes": lambda x, y: (
        x.reshape(-1, 3),
        x.flatten(1),
        x.view(x.shape[0], -1, 2, 3).transpose(1, 2),
        torch.cat([x, y], 1)[:, -x.shape[1] - 1 :],
        x[:, ::2],
        x.repeat(1, 2, 1),
        x.roll(1, 1),
        x.flip(1),
    ),
    "positions": lambda x: (
        torch.arange(x.shape[1]),
        torch.ones(x.shape[1], x.shape[1]).tril(),
        F.pad(x, (0, 0, 0, -x.shape[1] % 4)),
    ),
    "numbers": lambda x: (
        x / x.shape[1],
        x * (x.shape[1] / 2),
        x + x.numel(),
        x * x.shape[1] ** -0.5,
        x + x.shape[1] ** 2,
        x + math.trunc(x.shape[1] / 3),
        x + torch.sym_ite(x.shape[1] > 5, x.shape[0], x.shape[1]),
        x + torch.sym_max(x.shape[0], x.shape[1] // 2),
        x.var(1),
    ),
    "attention": lambda x, y: F.scaled_dot_product_attention(x, y, y, is_causal=True),
    "in_place": with_growing_part,
    "conv": layer(nn.Sequential(nn.Conv2d(4, 3, 3, padding="same"), nn.InstanceNorm2d(3)), "image"),
    "images": lambda image: (
        F.adaptive_avg_pool2d(image, 1),
        F.adaptive_avg_pool2d(image, (2, 3)),
        F.max_pool2d(image, 3, 2, 1),
        F.interpolate(image, scale_factor=2),
        F.interpolate(image, scale_factor=(0.5, 1.5)),
        F.interpolate(image, scale_factor=1.5, mode="bilinear"),
        F.interpolate(image[..., 1:, 2:], image.shape[2:]),
    ),
}


@pytest.mark.parametrize("decomposed", [False, True])
def test_one_file_serves_every_size(tmp_path, decomposed):
    module = as_module(FREE_SIZES)
    source = export(module, inputs_of(3, 7, 9, 12), tmp_path / "model.pt2", FREE, decomposed)
    sizes = [(3, 7, 9, 12), (1, 10, 14, 11), (2, 4, 6, 8)]
    assert_matches(source, [reference(module, inputs_of(*each)) for each in sizes])


def counted(x):
    count = (x[0, :, 0] > 0).sum().item()
    torch._check(count >= 0)
    return torch.ones(count, 2), x * x.max().item()


def suppressed(x):
    corners = x.reshape(-1, 4)[:, :2].sigmoid()
    return torchvision.ops.nms(torch.cat([corners, corners + 1], 1), x.reshape(-1, 4)[:, 3], 0.5)


def test_sizes_that_depend_on_data(tmp_path):
    module = as_module(
        {
            "chosen": lambda x, mask: (
                x[mask],
                x[mask[..., 0]],
                x.masked_select(mask[0]),
                mask.nonzero(),
            ),
            "columns": lambda mask: torch.where(mask),
            "repeated": lambda v, k: v.repeat_interleave(k),
            "counted": counted,
            "suppressed": suppressed,
        }
    )
    inputs = inputs_of()
    others = inputs | {"x": inputs["y"], "mask": inputs["x"] > 1, "k": inputs["k"] - 1}
    source = export(module, inputs, tmp_path / "model.pt2")
    assert_matches(source, [reference(module, inputs), reference(module, others)])


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 6)

    def forward(self, x, s):
        def inner(x):
            return torch.cond(s > 1, lambda x: x.sin(), lambda x: x * x.shape[1], (x,)), x + 1

        return torch.cond(s > 0, inner, lambda x: (self.linear(x), x.cos()), (x,))


def doubled_until_large(v, s):
    return torch.while_loop(
        lambda count, total: total.abs().sum() < 50,
        lambda count, total: (count + 1, total * 2 + s),
        (torch.tensor(0), v),
    )


def test_cond_and_while_loop(tmp_path):
    module = as_module({"cond": layer(Branches(), "x", "s"), "loop": doubled_until_large})
    source = export(module, inputs_of(), tmp_path / "model.pt2", {"x": SEQUENCE})
    inputs = [inputs_of(length=4 + i) | {"s": torch.tensor(i - 0.5)} for i in range(3)]
    assert_matches(source, [reference(module, each) for each in inputs])
    assert {"If", "Loop"} <= set(onnx_operators(source.with_suffix(".onnx")))


class OddWeights(nn.Module):
    def __init__(self):
        super().__init__()
        storage = random_tensor(100)
        self.conv = nn.Conv2d(4, 3, (2, 3)).to(memory_format=torch.channels_last)
        self.table, self.head = nn.Embedding(4, 6), nn.Linear(6, 4)
        self.head.weight = self.table.weight
        self.transposed = nn.Parameter(random_tensor(3, 6).t())
        self.offset = nn.Parameter(storage[10:70].view(6, 10)[:, ::2])
        self.whole = nn.Parameter(storage)
        self.brain = nn.Parameter(random_tensor(6).bfloat16())
        self.halved = nn.Parameter(random_tensor(6).half())
        self.register_buffer("passing", random_tensor(6), persistent=False)
        self.register_buffer("turns", torch.polar(torch.ones(3), random_tensor(3)))
        self.plain = torch.arange(6)

    def forward(self, image, tokens, v):
        turned = torch.view_as_real(torch.view_as_complex(v.view(3, 2)) * self.turns)
        stored = (self.brain, self.halved, self.passing, self.plain, self.whole[-6:])
        products = (v @ self.transposed, v @ self.offset, *(v * each for each in stored))
        return self.conv(image), self.head(self.table(tokens)), turned, products


def test_strided_offset_and_tied_weights(tmp_path):
    module = as_module({"odd": layer(OddWeights(), "image", "tokens", "v")})
    source = export(module, inputs_of(), tmp_path / "model.pt2")
    assert_matches(source, [reference(module, inputs_of())])


def saved(path, module, *example, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.export.save(torch.export.export(module, example, **options), path)
    return path


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, other=None):
        return self.function(x) if other is None else self.function(x, other)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_a_model_in_bfloat16(tmp_path, target):
    layers = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 3)).bfloat16()
    module, x = Function(lambda x: layers(x.bfloat16()).float()), random_tensor(4, 6)
    module.layers = layers
    source = saved(tmp_path / "model.pt2", module, x)
    got = run_file(convert(source, tmp_path / f"model.{target}"), {"x": x.numpy()})
    # PyTorch rounds to 8 bits after each of the four layers.
    assert_close(got, [module(x).detach().numpy()], tolerance=4 * 2**-8)


def test_quantized_pairs(tmp_path):
    import torch.ao.quantization.fx._decomposed

    pairs = torch.ops.quantized_decomposed
    weights, scales = (random_tensor(3, 6) * 40).to(torch.int8), torch.tensor([0.01, 0.02, 0.03])

    def rounded(x, *settings):
        return pairs.dequantize_per_tensor(pairs.quantize_per_tensor(x, *settings), *settings)

    def dense(m):
        real = pairs.dequantize_per_channel(weights, scales, None, 0, -127, 127, torch.int8)
        y = F.linear(rounded(m, 0.02, 3, -128, 127, torch.int8), real)
        return rounded(y, 0.07, -5, -128, 127, torch.int8), rounded(
            m, 0.02, 60, 0, 127, torch.uint8
        )

    module = as_module({"dense": dense})
    assert_matches(
        export(module, inputs_of(), tmp_path / "model.pt2"), [reference(module, inputs_of())]
    )


def interface_of(source, *flags):
    made = report("convert", source, "-o", source.with_suffix(".onnx"), *flags)
    return [{each["name"]: each["shape"] for each in made[side]} for side in ("inputs", "outputs")]


Pair = collections.namedtuple("Pair", ["low", "high"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


def test_names_follow_the_structure_of_the_results(tmp_path):
    def results(x, other):
        return {"x": x, "cache": (x + 1, None, 3, other["a"]), "range": Pair(x.min(), x.max())}

    source = saved(
        tmp_path / "m.pt2", Function(results), torch.ones(2), {"a": torch.ones(3), "b": 5}
    )
    inputs, outputs = interface_of(source)
    assert inputs == {"x": [2], "other_a": [3]}
    assert outputs == {
        "x_0": [2],
        "cache_0": [2],
        "cache_3": [3],
        "range_low": [],
        "range_high": [],
    }
    assert interface_of(source, "--output", "cache_3") == [{"other_a": [3]}, {"cache_3": [3]}]


def test_shape_keeps_to_what_was_exported(tmp_path):
    module = Function(lambda x, other: x + other if x.shape[0] % 2 == 0 else x)
    free = {0: Dim.AUTO}
    source = saved(
        tmp_path / "m.pt2", module, torch.ones(4, 3), torch.ones(4, 3), dynamic_shapes=(free, free)
    )
    target = tmp_path / "m.tflite"
    assert interface_of(source, "--shape", "other=6,3")[0] == {"x": [6, 3], "other": [6, 3]}
    assert "% 2) == 0" in report("convert", source, "-o", target)["notices"][0]
    assert "holds only where" in refusal(source, target, "--shape", "x=5,3")
    assert "the export fixed it" in refusal(source, target, "--shape", "x=4,2")


def test_derived_sizes_and_free_integers(tmp_path):
    half = Dim("half", max=8)
    module = Function(lambda x, other: x[other[0].shape[0] :] + other[0] * other[1])
    shapes = ({0: 2 * half}, ({0: half}, Dim.DYNAMIC))
    source = saved(
        tmp_path / "m.pt2", module, torch.ones(6), (torch.ones(3), 4), dynamic_shapes=shapes
    )
    x, a = random_tensor(10).numpy(), random_tensor(5).numpy()
    assert_matches(
        source, [({"x": x, "other_0": a, "other_1": np.array(7)}, {"output": x[5:] + a * 7})]
    )
    assert "outside the range" in refusal(source, tmp_path / "m.tflite", "--shape", "other_0=9")


def test_a_changed_input_is_noted(tmp_path):
    source = saved(tmp_path / "m.pt2", Function(lambda x: x.relu_() + 1), torch.ones(2))
    assert (
        "changes the input 'x'"
        in report("convert", source, "-o", tmp_path / "m.onnx")["notices"][0]
    )
    assert_close(run_nnferry(source, {"x": np.float32([-1, 2])}), [np.float32([1, 3])])


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.Dropout(), "model.eval()"),
        (nn.BatchNorm1d(3), "model.eval()"),
        (Function(lambda x: x + torch.special.airy_ai(x)), "airy_ai"),
        (Function(lambda x: x.view(torch.int32)), "bits of one type"),
        (Function(torch.fft.fft), "view_as_real"),
    ],
)
@pytest.mark.parametrize("decomposed", [False, True])
def test_refusals(tmp_path, module, words, decomposed):
    program = torch.export.export(module, (torch.ones(2, 3),))
    torch.export.save(program.run_decompositions() if decomposed else program, tmp_path / "m.pt2")
    assert words in refusal(tmp_path / "m.pt2", tmp_path / "m.onnx")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("weights.pth", lambda model, path: torch.save(model.state_dict(), path)),
        (
            "old.pt",
            lambda model, path: torch.save(model, path, _use_new_zipfile_serialization=False),
        ),
    ],
)
def test_a_pickle_gets_the_lines_that_export_it(tmp_path, name, save):
    model = nn.Linear(2, 3)
    save(model, tmp_path / name)
    lines = refusal(tmp_path / name, tmp_path / "m.onnx").splitlines()[-2:]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec(
            "\n".join(map(str.strip, lines)),
            {"torch": torch, "model": model, "example_input": torch.ones(2)},
        )
    assert interface_of(tmp_path / "model.pt2") == [{"input": [2]}, {"output": [3]}]


class Halves(nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] > 4 and x.shape[0] % 2 == 0 else -x


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_a_condition_on_free_sizes_fails_where_it_is_broken(ending, tmp_path):
    program = torch.export.export(Halves(), (torch.ones(8),), dynamic_shapes=({0: Dim.DYNAMIC},))
    torch.export.save(program, tmp_path / "m.pt2")
    result = convert(tmp_path / "m.pt2", tmp_path / f"m.{ending}")
    assert run_file(result, {"x": np.ones(6, np.float32)})["output"].tolist() == [2] * 6
    for size in 4, 7:
        with pytest.raises(Exception, match=r"holds only|Division by 0"):
            run_file(result, {"x": np.ones(size, np.float32)})


def test_a_condition_that_became_an_assertion_is_kept(tmp_path):
    program = torch.export.export(
        Halves(),
        (torch.ones(8),),
        dynamic_shapes=({0: Dim("n", min=5)},),
        prefer_deferred_runtime_asserts_over_guards=True,
    )
    torch.export.save(program, tmp_path / "m.pt2")
    message = refusal(tmp_path / "m.pt2", tmp_path / "m.onnx", "--shape", 7)
    assert "holds only where x.shape[0] % 2 == 0" in message


def test_an_infinity_stays_in_its_bin_of_an_adaptive_mean(tmp_path):
    module = as_module({"mean": lambda x: F.adaptive_avg_pool1d(x, 3)})
    inputs = {"x": torch.tensor([[[-torch.inf, 1, 2, 3, 4, 5, 6]]])}
    assert_matches(export(module, inputs, tmp_path / "m.pt2"), [reference(module, inputs)])
