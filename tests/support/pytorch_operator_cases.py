"""Groups of cases for the .pt2 reader. See support/pytorch_programs.py."""

import math

import torch
import torchvision
from torch import nn
from torch.nn import functional

from support.pytorch_programs import layer, random_tensor

aten = torch.ops.aten
F = functional


def inputs_of(batch=2, length=5, height=7, width=10):
    def integers(low, high, *shape):
        return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(high))

    return {
        "x": random_tensor(batch, length, 6),
        "y": random_tensor(batch, length, 6, seed=1),
        "unit": random_tensor(batch, length, 6, seed=2).sigmoid(),
        "m": random_tensor(4, 6),
        "state": random_tensor(4, 3),
        "v": random_tensor(6),
        "s": random_tensor(),
        "odd": torch.tensor([math.nan, math.inf, -math.inf, 0, 1.5, -2.5]),
        "n": integers(-9, 10, batch, length, 6),
        "k": integers(1, 4, 6),
        "i": torch.tensor([3, 0, 2]),
        "tokens": integers(0, 4, batch, length),
        "mask": random_tensor(batch, length, 6, seed=3) > 0,
        "image": random_tensor(batch, 4, height, width),
        "volume": random_tensor(1, 2, 4, 5, 6),
        "grid": random_tensor(batch, 3, 5, 2) * 0.7,
        "heads": random_tensor(batch, 4, length, 6),
        "boxes": torch.tensor([[0, 1, 1, 5, 4.5], [1, 0.5, 2, 8, 6], [1, 1, 1.5, 8, 6.5]]),
    }


def each(functions, *operands):
    return [function(*operands) for function in functions]


def named(namespace, names):
    return [getattr(namespace, name) for name in names.split()]


ELEMENTWISE = {
    "anywhere": lambda x: each(
        named(torch, "abs neg sign floor ceil round trunc frac exp exp2 expm1 sin cos atan sinh")
        + named(torch, "cosh tanh asinh erf erfc square reciprocal deg2rad rad2deg sinc"),
        x * 2,
    ),
    "within_one": lambda unit: each(
        named(torch, "sqrt rsqrt log log2 log10 log1p tan asin acos atanh logit"), unit
    ),
    "above_one": lambda unit: torch.acosh(unit + 1),
    "tiny": lambda x: (torch.log1p(x * 1e-6), torch.expm1(x * 1e-6)),
    "integer_operand": lambda n: (n.sin(), n.abs(), -n, ~n, n.floor(), n.sigmoid(), n.isnan()),
    "decimals": lambda x: (x.round(decimals=1), (x * 100).round(decimals=-1)),
    "classes": lambda odd: each(named(torch, "isnan isinf isfinite isposinf isneginf"), odd),
    "nan_to_num": lambda odd: (odd.nan_to_num(), odd.nan_to_num(1, 2, 3)),
    "pairs": lambda x, v: each(
        named(torch, "add sub mul div fmod remainder floor_divide maximum minimum max min atan2")
        + named(torch, "hypot logaddexp eq ne lt le gt ge"),
        x,
        v,
    ),
    "alpha": lambda x, y: (
        x.add(y, alpha=2),
        x.sub(y, alpha=0.5),
        torch.rsub(x, y, alpha=3),
        1 - x,
    ),
    "powers": lambda x, unit, k: (x**2, x**3, unit**x, 2**x, unit**-0.5, k**2, x.xlogy(unit)),
    "integers": lambda n, k: each(named(torch, "add mul div fmod remainder floor_divide"), n, k),
    "rounding_modes": lambda x, v, n, k: [
        a.div(b, rounding_mode=mode) for a, b in ((x, v), (n, -k)) for mode in ("trunc", "floor")
    ],
    "promotion": lambda x, n, s, mask: (
        n * 0.5,
        n + x,
        n.int() * 2,
        n * s,
        mask * x,
        n > 0.5,
        mask + 1,
    ),
    "logic": lambda mask, x, n: (
        mask & (x > 0),
        mask | (x > 0),
        mask ^ (x > 0),
        ~mask,
        mask + (x > 0),
        mask * (x > 0),
        x.logical_and(n),
        n.logical_or(mask),
        n.logical_xor(x),
        n.logical_not(),
        mask > (x > 0),
    ),
    "choices": lambda x, v, mask, s: (
        torch.where(mask, x, v),
        torch.where(mask, 1.5, x),
        torch.where(mask, 1, 0),
        x.masked_fill(mask, -math.inf),
        x.masked_fill(mask[0], s),
    ),
    "clamps": lambda x, v, n: (
        x.clamp(-0.5, 0.3),
        x.clamp(min=0.1),
        x.clamp_max(0.2),
        x.clamp(v, v + 1),
        n.clamp(-2, 3),
        n.clamp(min=0.5),
        x.clamp(1, 0),
    ),
    "three": lambda x, y, unit: (
        x.addcmul(y, unit, value=2),
        x.addcdiv(y, unit),
        x.lerp(y, unit),
        x.lerp(y, 0.3),
    ),
    "casts": lambda x, n, mask: ((x * 3).long(), n.float(), x.bool(), mask.int(), n.type_as(x)),
    "activations": lambda x: each(
        named(F, "relu relu6 hardtanh hardsigmoid hardswish leaky_relu rrelu elu selu celu gelu")
        + named(F, "silu mish softplus softsign logsigmoid hardshrink softshrink tanhshrink glu"),
        x * 4,
    ),
    "their_settings": lambda x: (
        F.hardtanh(x, -0.2, 0.7),
        F.leaky_relu(x, 0.3),
        F.elu(x, 0.4),
        F.celu(x, 0.6),
        F.gelu(x, approximate="tanh"),
        F.softplus(x, 2, 1),
        F.threshold(x, 0.2, 7),
    ),
    "prelu": layer(nn.PReLU(4), "image"),
    "softmax": lambda x, s: (x.softmax(1), x.log_softmax(-1), F.softmin(x, 0), s.softmax(0)),
}

VIEWS = {
    "shapes": lambda x, m: (
        x.view(-1, 3),
        x.transpose(0, 2).reshape(3, -1),
        x.flatten(1),
        x.unflatten(2, (2, -1)),
        x.unsqueeze(-2),
        x[:1].squeeze(),
        x[:1].squeeze((0, 1)),
        m.reshape_as(m.t()),
        torch.atleast_3d(m),
    ),
    "orders": lambda x, m: (
        x.permute(2, 0, 1),
        x.mT,
        m.T,
        m.t(),
        x.movedim(0, -1),
        x.swapaxes(0, 1),
    ),
    "slices": lambda x: (
        x[:, 1:-1],
        x[..., ::2],
        x[-1],
        x[:, -9:99],
        x.narrow(2, -4, 3),
        x[None, ..., 4],
    ),
    "splits": lambda x: (
        x.split(2, 1),
        x.split([1, 5], -1),
        x.chunk(4, 2),
        x.unbind(0),
        x.tensor_split(4, 2),
        x.tensor_split([1, 3], 1),
    ),
    "spread": lambda v, m, x: (
        v.expand(3, -1),
        v.expand_as(m),
        m.repeat(2, 1, 3),
        x.tile((2,)),
        torch.broadcast_tensors(v, x),
        torch.meshgrid(v, m[:, 0], indexing="ij"),
        torch.meshgrid(v, m[:, 0], indexing="xy"),
    ),
    "strides": lambda x, m: (
        x.diagonal(1, 1, 2),
        x.diagonal(1, 2, 0),
        x.unfold(1, 3, 2),
        m.as_strided((2, 3), (1, 4), 2),
    ),
    "joins": lambda x, y, n, v: (
        torch.cat([x, n, y], 1),
        torch.cat([torch.empty(0), x], -2),
        torch.stack([x, y], -1),
        torch.hstack([x, y]),
        torch.vstack([v, v]),
    ),
    "repeats": lambda x, m: (
        x.repeat_interleave(2, 1),
        m.repeat_interleave(3),
        m.repeat_interleave(torch.tensor([1, 0, 2, 3]), 0, output_size=6),
    ),
    "pads": lambda image: [
        F.pad(image, (1, 2, 3, 0), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    ],
    "crops": lambda x: (F.pad(x, (-1, 2, 1, -2), value=3), F.pad(x, (3, -2), "reflect")),
    "turns": lambda x, m: (
        x.flip(0, 2),
        m.fliplr(),
        x.roll((1, -2), (1, 2)),
        m.roll(5),
        x.rot90(3, (1, 2)),
    ),
    "triangles": lambda x, mask: (x.triu(1), x.tril(-1), mask.tril()),
    "shuffles": lambda image: (
        F.pixel_shuffle(image, 2),
        F.pixel_unshuffle(image[0, :, 1:], 2),
        F.channel_shuffle(image, 2),
    ),
    "made": lambda x, s: (
        torch.zeros(2, 3),
        torch.ones_like(x),
        x.new_full((2,), 1.5),
        torch.full_like(x, 2, dtype=torch.int32),
        torch.arange(2, 9, 3),
        torch.arange(0, 1, 0.1),
        torch.arange(0.1, -7.9, -4.0, dtype=torch.int64),
        torch.arange(0.5, 4, 1.5, dtype=torch.int32),
        torch.linspace(-1, 2, 5),
        torch.logspace(0, 2, 3),
        torch.eye(2, 3),
        torch.hann_window(6),
        torch.hamming_window(5, False),
        torch.tensor([1.0, 2]) * s,
    ),
}

INDEXING = {
    "embedding": layer(nn.Embedding(4, 3, padding_idx=1), "tokens"),
    **{
        f"bag_{mode}": layer(nn.EmbeddingBag(4, 3, mode=mode, padding_idx=2), "tokens")
        for mode in ("sum", "mean", "max")
    },
    "gathers": lambda x, m, i, tokens: (
        x.index_select(1, i),
        x.gather(2, tokens[:, :3, None]),
        m.take(i - 2),
        x.take_along_dim(tokens[..., None], 1),
        F.one_hot(tokens, 5),
    ),
    "index": lambda image, i: (
        image[:, i - 2],
        image[:, i, i[:, None]],
        image[:, i, :, -i],
        image[i[:2] % 2, :, i[1:]],
        image[..., [1, -1]],
    ),
    "index_put": lambda m, image, i, v, s: (
        m.index_put((i - 4,), v),
        m.index_put((i % 2, i % 2), v[:3], accumulate=True),
        aten.index_put(image, [None, i, None, i], s),
        aten.index_put(image, [None, None, i], image[0, 0, :3]),
    ),
    "by_mask": lambda x, y, mask, s: (x.index_put((mask,), s), x.masked_scatter(mask, y)),
    "scatters": lambda m, x, i: (
        m.scatter(1, i[None], x[0]),
        m.scatter(0, i[:, None], 2.5),
        m.scatter_add(1, i[None] % 2, x[0]),
        m.index_copy(0, i, x[0, :3]),
        m.index_fill(1, i, -1),
        m.index_add(0, i % 2, x[0, :3], alpha=2),
    ),
    "scatter_reduce": lambda m, x, i: [
        m.scatter_reduce(1, i[None] % 2, x[0], kind, include_self=includes)
        for kind in ("sum", "mean")
        for includes in (True, False)
    ],
    "into_views": lambda x, m, v: (
        m.slice_scatter(x[0, :2], 0, 1, 3),
        m.slice_scatter(x[0, :2], 0, step=2),
        m.select_scatter(v, 0, -1),
        m.diagonal_scatter(v[:4], 1),
    ),
    "searches": lambda x, v, n, k: (
        torch.bucketize(x, v.sort()[0]),
        torch.searchsorted(x.sort()[0], x, right=True),
        torch.isin(n, k),
    ),
}

REDUCTIONS = {
    "whole": lambda x: each(named(torch, "sum mean max min argmax argmin var std median norm"), x),
    "along": lambda x: each(
        named(torch, "sum mean prod amax amin max min argmax argmin logsumexp var std_mean median")
        + named(torch, "cumsum cumprod count_nonzero sort argsort"),
        x,
        1,
    ),
    "kept": lambda x: (
        x.sum((0, -1), keepdim=True),
        x.max(2, True),
        x.argmin(keepdim=True),
        x.aminmax(dim=0),
        x.var((1, 2), correction=0, keepdim=True),
        x.kthvalue(2, 1, True),
        x.cummax(1)[0],
    ),
    "counted": lambda mask, n: (mask.sum(1), mask.cumsum(1), n.sum(dtype=torch.float32), n.amax(0)),
    "truth": lambda mask, n: (mask.any(), mask.all(0), n.any((0, 1), keepdim=True), n.all(-1)),
    "norms": lambda x: [
        torch.linalg.vector_norm(x, p, -1) for p in (0, 1, 2, 3, math.inf, -math.inf)
    ],
    "lengths": lambda x, y, m: (
        F.normalize(x, dim=-1),
        torch.linalg.norm(m),
        F.cosine_similarity(x, y, -1),
        F.pairwise_distance(x, y),
        torch.cdist(x, y[:, :3]),
        F.pdist(m, 1),
    ),
    "ranks": lambda x: (
        x.topk(2),
        x.topk(3, 1, largest=False),
        x.sort(descending=True),
        x.diff(2, 1, x[:, :1]),
    ),
}

LAYERS = {
    "linear": layer(nn.Linear(6, 3), "x"),
    "bilinear": layer(nn.Bilinear(6, 6, 3), "x", "y"),
    "products": lambda x, y, m, v: (
        x @ m.T,
        x @ v,
        v @ m.T,
        v.dot(v),
        m.mv(v),
        x.bmm(y.mT),
        v.outer(m[:, 0]),
        F.linear(x, v),
        torch.addmm(v, m.T, m, beta=0.5, alpha=2),
        torch.baddbmm(v, x.mT, y),
        torch.addbmm(v, x.mT, y),
        torch.einsum("bij,kj->bki", x, m),
        torch.tensordot(x, y, ([2, 0], [2, 0])),
        torch.linalg.cross(x[..., :3], y[..., 3:]),
    ),
    "attention": lambda heads, x, mask: (
        F.scaled_dot_product_attention(heads, heads * 2, heads + 1, is_causal=True),
        F.scaled_dot_product_attention(
            heads, heads[:, :2], heads[:, 2:], scale=0.7, enable_gqa=True
        ),
        F.scaled_dot_product_attention(x, x, x, mask[..., :5].tril(-1)),
        F.scaled_dot_product_attention(x, x, x, torch.full((5, 5), -math.inf).triu() + x[0, :, :5]),
    ),
    "multi_head": layer(nn.MultiheadAttention(6, 2, batch_first=True), "x", "y", "unit"),
    "encoder": layer(nn.TransformerEncoderLayer(6, 3, 8, batch_first=True), "x"),
    "conv1d": layer(nn.Conv1d(5, 3, 2, padding="same"), "x"),
    "conv2d": layer(nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), "image"),
    "conv3d": layer(nn.Conv3d(2, 3, (1, 2, 3), bias=False), "volume"),
    "unbatched": layer(nn.Conv1d(4, 2, 3, padding=1, padding_mode="reflect"), "m"),
    "transposed": layer(nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2), "image"),
    "transposed1d": layer(nn.ConvTranspose1d(5, 2, 3, 2, dilation=2), "x"),
    "weight_norm": layer(nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 3, 2)), "x"),
    "max_pools": lambda image, x, volume: (
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True),
        F.max_pool2d(image, (2, 3), dilation=(2, 1)),
        F.max_pool1d(x, 2),
        F.max_pool3d(volume, 2),
        F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2),
    ),
    "average_pools": lambda image, x, volume: (
        F.avg_pool2d(image, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(image, 3, 1, 1, count_include_pad=False),
        F.avg_pool2d(image, 2, ceil_mode=True, divisor_override=3),
        F.avg_pool1d(x, 3),
        F.avg_pool3d(volume, 2),
    ),
    "adaptive": lambda image, x, volume: (
        [F.adaptive_avg_pool2d(image, size) for size in (1, (7, 5), (3, 4), (9, None))],
        [F.adaptive_max_pool2d(image, size) for size in (1, (3, 4))],
        F.adaptive_avg_pool1d(x, 4),
        F.adaptive_avg_pool3d(volume, (3, 1, 2)),
    ),
    "patches": lambda image: (
        columns := F.unfold(image, (2, 3), (2, 1), (1, 0), (1, 2)),
        F.fold(columns, (7, 10), (2, 3), (2, 1), (1, 0), (1, 2)),
    ),
    "batch_norm": layer(nn.BatchNorm2d(4, 0.01), "image"),
    "plain_batch_norm": layer(nn.BatchNorm1d(6, affine=False), "m"),
    "own_statistics": layer(nn.BatchNorm1d(5, track_running_stats=False), "x"),
    "instance_norm": layer(nn.InstanceNorm2d(4, affine=True), "image"),
    "tracked_instance_norm": layer(nn.InstanceNorm1d(5, track_running_stats=True), "x"),
    "group_norm": layer(nn.GroupNorm(2, 4), "image"),
    "layer_norm": layer(nn.LayerNorm((5, 6)), "x"),
    "rms_norm": layer(nn.RMSNorm(6), "x"),
    "response_norm": layer(nn.LocalResponseNorm(3, 0.5), "image"),
    "dropout": layer(nn.Sequential(nn.Dropout(), nn.Dropout2d(), nn.AlphaDropout()), "image"),
}

RECURRENT = {
    "lstm": layer(nn.LSTM(6, 3, 2, batch_first=True, bidirectional=True), "x"),
    "gru": layer(nn.GRU(6, 3, bidirectional=True), "x"),
    "rnn": layer(nn.RNN(6, 4, nonlinearity="relu", bias=False), "x"),
    "lstm_cell": layer(nn.LSTMCell(6, 3), "m"),
    "gru_cell": layer(nn.GRUCell(6, 3), "m", "state"),
    "rnn_cell": layer(nn.RNNCell(6, 2), "v"),
}

SAMPLING = {
    "sizes": lambda image: [
        F.interpolate(image, size, mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
        for size in ((14, 20), (5, 23))
    ],
    "scales": lambda image: [
        F.interpolate(image, scale_factor=scale, mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
        for scale in ((1.7, 0.55), 3)
    ],
    "last_bit": lambda v: [
        F.interpolate(v.repeat(a)[None, None].cumsum(2), b) for a, b in ((1, 74), (7, 33), (13, 66))
    ],
    "aligned": lambda image, x, volume: (
        F.interpolate(image, (4, 13), mode="bilinear", align_corners=True),
        F.interpolate(image, (9, 1), mode="bicubic", align_corners=True),
        F.interpolate(x, 9, mode="linear"),
        F.interpolate(volume, scale_factor=2, mode="trilinear"),
    ),
    "antialias": lambda image: [
        F.interpolate(image, (3, 13), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")
    ],
    "grid_sample": lambda image, grid: [
        F.grid_sample(image, grid, *settings)
        for settings in (
            ("bilinear", "zeros", False),
            ("nearest", "border", True),
            ("bicubic", "reflection", False),
        )
    ],
}

# PyTorch fails to decompose these.
REGIONS = {
    "affine_grid": lambda x: [
        F.affine_grid(x[:, :2, :3], (2, 1, rows, 4), rows == 1) for rows in (1, 3)
    ],
    "roi_align": lambda image, boxes: torchvision.ops.roi_align(image, boxes, (2, 3), 0.9, 2, True),
}


def as_complex(x):
    return torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))


def parts(*numbers):
    return [torch.view_as_real(number.resolve_conj()) for number in numbers]


SIGNALS = {
    "rotary": lambda x, v: parts(as_complex(x) * torch.polar(torch.ones(3), v[:3]).view(1, 1, 3)),
    "arithmetic": lambda x, y: parts(
        as_complex(x) / as_complex(y),
        as_complex(x) - y[..., :3],
        as_complex(x).conj() * 2,
        torch.exp(1j * x),
        torch.complex(x, y).transpose(0, 1)[1:].sum(0),
    ),
    "measures": lambda x: each(named(torch, "abs angle real imag"), as_complex(x)),
    "forward": lambda x: parts(
        torch.fft.rfft(x, 8),
        torch.fft.fft(x, dim=1, norm="ortho"),
        torch.fft.rfft2(x),
        torch.fft.fftn(x, norm="forward"),
    ),
    "inverse": lambda x: (
        torch.fft.irfft(as_complex(x), 5),
        torch.fft.irfft2(as_complex(x), norm="ortho"),
        parts(torch.fft.ifft(as_complex(x))),
    ),
    "spectrogram": lambda x: parts(
        torch.stft(
            x.flatten(1), 8, 3, 5, torch.hann_window(5), normalized=True, return_complex=True
        )
    ),
}

GROUPS = {
    "elementwise": ELEMENTWISE,
    "views": VIEWS,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "layers": LAYERS,
    "recurrent": RECURRENT,
    "sampling": SAMPLING,
    "regions": REGIONS,
    "signals": SIGNALS,
}
