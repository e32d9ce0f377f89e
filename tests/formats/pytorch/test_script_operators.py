"""PyTorch's operators and layers from TorchScript files, against PyTorch."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn

from support.program import report
from support.pytorch_operator_cases import GROUPS, inputs_of
from support.pytorch_programs import as_module, assert_matches, layer, random_tensor
from support.torchscript_modules import (
    assert_like_pytorch,
    loaded,
    loaded_reference,
    saved,
    shape_flags,
    traced_group,
)

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

ONLY_EXPORTED = ("max_pools",)  # max_unpool2d fails in a trace


@pytest.mark.parametrize("group", GROUPS)
def test_traced(tmp_path, group):
    cases = GROUPS[group].items()
    module = as_module({name: case for name, case in cases if name not in ONLY_EXPORTED})
    source = traced_group(module, inputs_of(), tmp_path / "model.pt")
    assert_matches(source, [loaded_reference(source, module, inputs_of())], targets=())


class Layers(nn.Module):
    """Scripting brings in the library's own code for each of these."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.Conv2d(4, 6, 3, 2, 1, groups=2, padding_mode="circular"),
                nn.Conv2d(4, 2, (2, 3), padding="same", dilation=2),
                nn.ConvTranspose2d(4, 3, 3, 2, 1, 1),
                *(nn.BatchNorm2d(4), nn.InstanceNorm2d(4, affine=True), nn.GroupNorm(2, 4)),
                *(nn.LayerNorm([7, 10]), nn.LocalResponseNorm(3), nn.RMSNorm(10)),
                *(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.AvgPool2d(2), nn.LPPool2d(2, 2)),
                *(nn.AdaptiveAvgPool2d((3, 4)), nn.AdaptiveMaxPool2d((7, 5))),
                *(nn.Upsample(scale_factor=1.5), nn.Upsample((9, 5), mode="bicubic")),
                nn.Upsample(scale_factor=2.0, mode="bilinear", align_corners=True),
                *(nn.PixelShuffle(2), nn.Unfold(2, 2), nn.Flatten(), nn.Unflatten(3, (2, 5))),
                *(nn.ReflectionPad2d(2), nn.ZeroPad2d((1, 0, 2, -1)), nn.Dropout2d()),
                *(nn.PReLU(4), nn.GELU("tanh"), nn.Hardswish(), nn.SELU(), nn.CELU(2.0)),
                *(nn.Softplus(2.0), nn.LogSigmoid(), nn.Softmax(1), nn.Softmin(2), nn.GLU()),
                *(nn.ReLU6(), nn.Tanhshrink(), nn.Softsign(), nn.Threshold(0.1, 2.0)),
            ]
        )

    def forward(self, x):
        return [each(x) for each in self.layers], functional.normalize(x, 1.5, 2)


def test_scripted_layers(tmp_path):
    source = saved(layer(Layers()), tmp_path / "m.pt")
    assert_like_pytorch(source, [{"x": random_tensor(2, 4, 7, 10)}])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True)
        self.gru, self.rnn = nn.GRU(6, 3, bias=False), nn.RNN(6, 5, nonlinearity="relu")
        self.cell = nn.GRUCell(6, 3)

    def forward(self, x):
        y, h = self.gru(x)
        return self.lstm(x), self.gru(x, h), self.rnn(x[0]), self.cell(x[0], y[1])


class Packing(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(8, 3)

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        middle, (h, c) = self.lstm(packed)
        last, _ = self.gru(middle)
        whole, _ = rnn.pad_packed_sequence(middle, True, -1.0, x.size(1))
        return h, c, whole, rnn.pad_packed_sequence(last), last.data, last.batch_sizes


class Attending(nn.Module):
    def __init__(self, norm_first):
        super().__init__()
        self.both = nn.Transformer(8, 2, 2, 1, 12, batch_first=True, norm_first=norm_first)
        self.own = nn.MultiheadAttention(8, 4, batch_first=True)
        self.cross = nn.MultiheadAttention(8, 2, kdim=4, vdim=4, add_zero_attn=True)
        self.encoder = nn.TransformerEncoderLayer(
            8, 2, 12, activation="gelu", batch_first=True, norm_first=norm_first
        )

    def forward(self, x, hidden):
        later = torch.ones(x.size(1), x.size(1), dtype=torch.bool).triu(1)
        return (
            self.both(x, x[:, :3], tgt_mask=later[:3, :3]),
            self.own(x, x, x, key_padding_mask=hidden),
            self.own(x, x, x, attn_mask=later, average_attn_weights=False),
            self.cross(x, x[..., :4], x[..., 4:]),
            self.encoder(x, src_key_padding_mask=hidden),
            self.encoder(x, later),
        )


@pytest.mark.parametrize("is_traced", [False, True])
def test_recurrent_layers_stay_whole(tmp_path, is_traced):
    x = random_tensor(2, 5, 6)
    source = saved(layer(Recurrent()), tmp_path / "m.pt", *[x][:is_traced])
    calls = [{"x": x}, {"x": random_tensor(3, 4, 6)}]
    assert_like_pytorch(source, calls, ["--shape", "x=batch,steps,6"])
    assert report("inspect", source, "--shape", "2,5,6")["operators"]["Lstm"] == 2


@pytest.mark.parametrize("is_traced", [False, True])
def test_packed_sequences(tmp_path, is_traced):
    x = random_tensor(3, 5, 6)
    calls = [{"x": x, "lengths": torch.tensor(lengths)} for lengths in ([2, 5, 3], [4, 1, 2])]
    source = saved(layer(Packing()), tmp_path / "m.pt", *calls[0].values() if is_traced else ())
    assert_like_pytorch(source, calls, [*shape_flags(calls[0]), "--dtype", "lengths=int64"])


@pytest.mark.parametrize("way", ["scripted", "traced", "traced to fused layers"])
def test_attention(tmp_path, way):
    inputs = {"x": random_tensor(2, 5, 8), "hidden": torch.arange(5) > torch.tensor([[4], [2]])}
    with torch.set_grad_enabled("fused" not in way):
        example = inputs.values() if "traced" in way else ()
        source = saved(layer(Attending("fused" in way)), tmp_path / "m.pt", *example)
    assert ("_transformer_encoder_layer_fwd" in str(loaded(source).inlined_graph)) == (
        way != "traced"
    )
    with torch.set_grad_enabled("fused" not in way):
        assert_like_pytorch(source, [inputs], [*shape_flags(inputs), "--dtype", "hidden=bool"])


@pytest.mark.parametrize("form", ["frozen", "lite"])
def test_other_forms(tmp_path, form):
    x, path = random_tensor(2, 4, 7, 10), tmp_path / "m.ptl"
    module = layer(nn.Sequential(nn.Conv2d(4, 3, 3), nn.BatchNorm2d(3), nn.Linear(8, 2)))
    if form == "frozen":
        torch.jit.freeze(torch.jit.script(module)).save(path)
    else:
        torch.jit.trace(module, x)._save_for_lite_interpreter(str(path))
    assert_like_pytorch(path, [{"input": x}])
