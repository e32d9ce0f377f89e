"""Audio, algebra, mapped and scanned functions, experts and noise from .pt2, against PyTorch."""

import pytest
import torch
import torchvision
from torch._higher_order_ops import scan

from support.noise import assert_distributed_alike
from support.program import convert
from support.pytorch_programs import as_module, assert_matches, export, random_tensor, reference
from support.runtimes import run_file

pytestmark = pytest.mark.frameworks
fft, linalg = torch.fft, torch.linalg


def inputs_of(length=48):
    return {
        "wave": random_tensor(2, length),
        "x": random_tensor(5, 3, 4),
        "y": random_tensor(5, 3, 4, seed=1),
        "a": random_tensor(2, 4, 4) + 3 * torch.eye(4)[[1, 0, 3, 2]],
        "image": random_tensor(2, 4, 6, 7),
        "offsets": random_tensor(2, 24, 6, 7) * 2,
    }


def parts(*numbers):
    return [torch.view_as_real(z.resolve_conj()) for z in numbers]


def masked_and_back(size, hop, width, **settings):
    def case(wave):
        given = {
            "n_fft": size,
            "hop_length": hop,
            "win_length": width,
            "window": torch.hann_window(width) + 0.1,
            **settings,
        }
        length = given.pop("length", None)
        spectrum = torch.stft(wave, **given, return_complex=True)
        return torch.istft(
            torch.polar(spectrum.abs().sigmoid(), spectrum.angle() * 2) * spectrum,
            **given,
            length=length,
        )

    return case


def low_pass(wave):
    spectrum = fft.rfft(wave)
    spectrum[..., 3:] = 0
    return fft.irfft(spectrum)


def with_numbers(x, y):
    z = torch.complex(x, y)
    return parts(1 - z, 2 / z, (z * 9).tanh(), z.add(z.flip(0), alpha=2j), z.masked_fill(x > 0, 0))


def far_from_one(x, y):
    numbers = [torch.complex(x * scale, y * scale) for scale in (1e-25, 1e20)]
    return [part for z in numbers for part in parts(z.log(), z.sgn(), z / z.flip(0))]


def deformed(stride=1, dilation=1, groups=1, masks=False):
    weights, bias = random_tensor(6, 4 // groups, 3, 2), random_tensor(6)

    def case(image, offsets):
        rows, columns = (8 - 2 * dilation - 1) // stride + 1, (7 - dilation - 1) // stride + 1
        offsets = offsets[:, :, :rows, :columns]
        mask = offsets[:, :12].sigmoid() if masks else None
        return torchvision.ops.deform_conv2d(
            image, offsets, weights, bias, stride, (1, 0), dilation, mask
        )

    return case


def step(carried, row):
    carried = torch.tanh(carried * 0.5 + row)
    return carried, carried.sum(-1)


GROUPS = {
    "complex": {
        "arithmetic": lambda x, y: parts(
            torch.complex(x, y) * torch.complex(y, x).conj() / (x + 2j), (x * 1j).exp()
        ),
        "moved": lambda x, y: parts(
            torch.complex(x, y).transpose(0, 2)[1:].sum(1), x.to(torch.complex64)
        ),
        "products": lambda x, y: parts(torch.complex(x, y) @ torch.complex(y, x).mH),
        "transforms": lambda x: parts(
            fft.fftn(x), fft.rfft2(x, (4, 5), norm="ortho"), fft.ihfft(x, dim=0)
        ),
        "inverses": lambda x, y: (
            fft.irfft(torch.complex(x, y), 7),
            fft.irfft2(fft.rfft2(x) * 2),
            fft.hfft(torch.complex(x, y)),
        ),
        "filtered": low_pass,
        "with numbers": with_numbers,
        "far from one": far_from_one,
        "plain": masked_and_back(16, 4, 16),
        "short window": masked_and_back(16, 5, 12, normalized=True, length=45),
        "uncentred": masked_and_back(12, 6, 12, center=False),
    },
    "algebra": {
        "inverse": lambda a: (
            linalg.inv(a),
            linalg.det(a),
            *linalg.slogdet(a),
            linalg.matrix_power(a, -2),
        ),
        "solve": lambda a: (
            linalg.solve(a, a[..., :3].cos()),
            linalg.solve(a, a[0].sin(), left=False),
        ),
        "factors": lambda a: (
            linalg.cholesky(a @ a.mT),
            linalg.solve_triangular(a @ a.mT, a, upper=True),
        ),
        "running": lambda x: (torch.logcumsumexp(x * 60, 0), torch.logcumsumexp(x, -1)),
    },
    "deformed": {
        "plain": deformed(),
        "masked": deformed(groups=2, masks=True),
        "spread": deformed(2, 2),
    },
    "mapped": {
        "rows": lambda x, y: torch.vmap(lambda p, q: p @ q.T + p.sum())(x, y),
        "other axes": lambda x, y: torch.vmap(lambda p, q: (p * q).softmax(0), (1, None))(
            x, y[:, 0]
        ),
        "nested": lambda x, y: torch.vmap(torch.vmap(lambda p, q: (p * q).sum()))(x, y),
    },
    "scanned": {
        "forwards": lambda x, y: scan(step, y[0], x),
        "backwards": lambda x, y: scan(step, y[:, 0].contiguous(), x, dim=1, reverse=True),
    },
}


@pytest.mark.parametrize("group", GROUPS)
def test_matches_pytorch(group, tmp_path):
    module = as_module(GROUPS[group])
    assert_matches(
        export(module, inputs_of(), tmp_path / "m.pt2"), [reference(module, inputs_of())]
    )


def test_transforms_of_a_free_length(tmp_path):
    module = as_module(
        {
            "whole": lambda wave: (
                *parts(fft.rfft(wave)),
                fft.irfft(fft.rfft(wave) * 1j, wave.shape[1]),
            )
        }
    )
    source = export(
        module, inputs_of(), tmp_path / "m.pt2", {"wave": {1: torch.export.Dim.DYNAMIC}}
    )
    assert_matches(source, [reference(module, inputs_of(length)) for length in (48, 7, 101)])


@pytest.mark.parametrize("family", ["Mixtral", "Qwen3Moe"])
@pytest.mark.parametrize(("experts", "chosen"), [(4, 2), (5, 1)])
def test_mixtures_of_experts(family, experts, chosen, tmp_path):
    import transformers

    torch.manual_seed(0)
    count = (
        {"num_local_experts": experts}
        if family == "Mixtral"
        else {"num_experts": experts, "moe_intermediate_size": 8}
    )
    config = getattr(transformers, f"{family}Config")(
        vocab_size=30,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_experts_per_tok=chosen,
        initializer_range=0.3,
        use_cache=False,
        **count,
    )
    model = getattr(transformers, f"{family}Model")(config).eval()
    module = as_module({"hidden": lambda tokens: model(tokens).last_hidden_state})
    module.layers.append(model)
    samples = [{"tokens": torch.randint(30, (2, 6))} for _ in range(2)]
    assert_matches(
        export(module, samples[0], tmp_path / "m.pt2"),
        [reference(module, sample) for sample in samples],
    )


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_noise(ending, tmp_path):
    def draws(x):
        return (
            torch.randn_like(x) * 2,
            torch.rand(x.shape),
            torch.randint(-3, 9, x.shape),
            torch.bernoulli(x.sigmoid()),
            torch.normal(x, 0.5),
            torch.empty_like(x).uniform_(2, 5),
            torch.empty_like(x).exponential_(2),
            torch.multinomial(x[:, :3].softmax(-1), x.shape[1], True),
        )

    module, inputs = as_module({"draws": draws}), {"x": random_tensor(4, 5000)}
    path = convert(export(module, inputs, tmp_path / "m.pt2"), tmp_path / f"m.{ending}")
    given, wanted = reference(module, inputs)
    for got, drawn in zip(run_file(path, given).values(), wanted.values(), strict=True):
        assert_distributed_alike(got, drawn)


@pytest.mark.parametrize("length", [400, 1024, 1031, 2 * 4099, 44100])
def test_long_transforms_keep_their_digits_and_real_ends(length, tmp_path):
    module = as_module(
        {
            "spectrum": lambda wave: parts(fft.rfft(wave), fft.ifft(wave * (1 + 2j))),
            "ends": lambda wave: fft.rfft(torch.cat([wave, -wave])).angle()[:, [0, length // 2]],
        }
    )
    inputs = {"wave": random_tensor(2, length)}
    assert_matches(export(module, inputs, tmp_path / "m.pt2"), [reference(module, inputs)])
