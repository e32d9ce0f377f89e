"""PyTorch modules that coremltools converts. Each takes float32 [1, 4, 6, 8]."""

from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil import Builder
from torch import nn
from torch.nn import functional
from torchvision.ops import nms

from support.measure import assert_close
from support.program import run_nnferry


def sample():
    torch.manual_seed(0)
    return torch.randn(1, 4, 6, 8)


def save_converted(source, path, **options):
    if path.suffix == ".mlmodel":
        options["convert_to"] = "neuralnetwork"
    else:
        options.setdefault("compute_precision", ct.precision.FLOAT32)
        options.setdefault("minimum_deployment_target", ct.target.iOS16)
    ct.convert(source, skip_model_load=True, **options).save(str(path))


def converted(module, path, x, **options):
    """Has coremltools convert a module, and returns PyTorch's outputs."""
    with torch.no_grad():
        wanted = module.eval()(x)
        if not isinstance(module, torch.jit.ScriptModule):
            module = torch.jit.trace(module, x, check_trace=False)
    options.setdefault("inputs", [ct.TensorType("x", x.shape)])
    save_converted(module, path, **options)
    return [y.numpy() for y in (wanted if isinstance(wanted, tuple) else [wanted])]


def assert_reads(path: Path, x, wanted, tolerance=1e-4):
    got = run_nnferry(path, {"x": x.numpy()})
    for (name, ours), theirs in zip(got.items(), wanted, strict=True):
        assert_close(ours.astype(theirs.dtype), theirs, tolerance, name)


class Layers(nn.Module):
    """What the older format holds too."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2)
        self.up = nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2)
        self.norm = nn.BatchNorm2d(4)
        self.instance = nn.InstanceNorm2d(4, affine=True)
        self.prelu = nn.PReLU(4)
        self.linear = nn.Linear(8, 5)
        for tensor in [*self.parameters(), self.norm.running_mean]:
            nn.init.normal_(tensor)
        nn.init.uniform_(self.norm.running_var, 0.5, 2)

    def forward(self, x):
        layers = [self.conv, self.up, self.norm, self.instance, self.prelu, self.linear]
        layers += [torch.tanh, torch.sigmoid, torch.relu, torch.exp, torch.abs]
        layers += [functional.elu, functional.leaky_relu, functional.softsign]
        return (
            *[layer(x) for layer in layers],
            functional.max_pool2d(x, (3, 2), 2, (1, 0)),
            functional.max_pool2d(x, 3, 2, ceil_mode=True),
            functional.avg_pool2d(x, 3, (1, 2), 1),
            functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            functional.pad(x, (1, 2, 3, 0), "reflect"),
            functional.pad(x, (1, 2, 0, 1), "replicate"),
            functional.pad(x, (1, 0, 2, 1), value=0.5),
            functional.interpolate(x, scale_factor=(2, 3)),
            functional.interpolate(x, scale_factor=(2, 3), mode="bilinear"),
            functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
            x @ x.tanh().transpose(2, 3),
            torch.cat([x, x * x + x], 1).permute(0, 2, 3, 1).reshape(6, -1).softmax(1),
        )


class Operators(Layers):
    def __init__(self):
        super().__init__()
        self.layer_norm = nn.LayerNorm([6, 8])
        for tensor in self.layer_norm.parameters():
            nn.init.normal_(tensor)

    def forward(self, x):
        y, small, positive = x.flip(3), x.tanh() * 0.9, x.abs() + 0.5
        values, positions = x.topk(3, 2)
        unary = [torch.sign, torch.floor, torch.ceil, torch.round, torch.sin, torch.cos]
        unary += [torch.atan, torch.sinh, torch.cosh, torch.erf, functional.relu6]
        unary += [functional.silu, functional.softplus, functional.gelu, functional.hardsigmoid]
        binary = [torch.sub, torch.minimum, torch.maximum]
        tests = [torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge]
        logic = [torch.logical_and, torch.logical_or, torch.logical_xor]
        reductions = [torch.sum, torch.mean, torch.amax, torch.amin, torch.logsumexp]
        return (
            *super().forward(x),
            *[function(x) for function in unary],
            *[function(small) for function in (torch.tan, torch.asin, torch.acos)],
            *[function(positive) for function in (torch.sqrt, torch.rsqrt, torch.log)],
            *[function(x, y) for function in binary],
            *[function(x.round(), y.round()).float() for function in tests],
            *[function(x > 0, torch.logical_not(y > 0)).float() for function in logic],
            *[function(x, (1, 3)) for function in reductions],
            x / positive,
            positive**y,
            torch.div(x, positive, rounding_mode="floor"),
            functional.gelu(x, approximate="tanh"),
            torch.where(x > y, x, positive).clamp(-0.3, 0.8),
            self.layer_norm(x),
            x[0, 1:, ::2, -5:-1].unsqueeze(1).repeat(2, 3, 1, 1),
            functional.pixel_shuffle(x, 2),
            values,
            x.gather(2, positions),
            x.index_select(3, torch.tensor([5, 0, 2])),
            x.argmax(2),
            x.argmin(3, keepdim=True),
            x.cumsum(2),
            torch.linalg.vector_norm(x, dim=2),
        )


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.LSTM(8, 5, bidirectional=True, batch_first=True)
        self.second = nn.LSTM(10, 3)

    def forward(self, x):
        y, (h, c) = self.first(x[0])
        return self.second(y)[0], h, c


class Indexing(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(8, 3)

    def forward(self, x):
        order = x[0, 0, 0].argsort()
        rows, columns = x[0, 1, :3].argmax(1), order[:3]
        placed = x[0, 0].clone()
        placed[torch.arange(3), rows] = x[0, 1, 2, :3]
        return (
            placed,
            x.reshape(3, 8, 8)[1][rows, columns],
            x.scatter_add(3, order.expand(1, 4, 6, 8), x * x),
            self.embedding(order),
            functional.one_hot(order, 9).float(),
            x.tril(1),
            torch.stack(x.split([3, 1], 1)[1].chunk(2, 3), 2),
            functional.normalize(x, dim=1),
            functional.interpolate(x, (9, 11), mode="bilinear", align_corners=True),
            functional.interpolate(x, (9, 5), mode="bilinear"),
            functional.threshold(x, 0.3, 0.0),
            torch.atanh(x.tanh() * 0.9) + torch.exp2(x),
        )


class FreeSizes(nn.Module):
    def forward(self, x):
        steps = torch.arange(x.shape[3]).float()
        return x.transpose(1, 3) + torch.ones(x.shape[3], 1, 1), (x * steps)[
            ..., : x.shape[3] - 1
        ].flatten(2)


class Gated(nn.Module):
    """coremltools makes a loop of a GRU."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 5)
        self.rnn = nn.RNN(5, 3, nonlinearity="relu")

    def forward(self, x):
        y, h = self.gru(x[0])
        return h, *self.rnn(y)


class Branches(nn.Module):
    """For scripting. With the sample, one condition holds and the other doesn't."""

    def forward(self, x):
        first = x.sin() if bool(x.max() > 1.0) else x.cos()
        return first, x.sin() if bool(x.min() > 1.0) else first * x


class Detection(nn.Module):
    def forward(self, x):
        rows = x.reshape(48, 4).sigmoid()
        boxes = torch.cat([rows[:, :2], rows[:, :2] + rows[:, 2:]], 1)
        return nms(boxes, x[0, 0].flatten().sigmoid(), 0.3), (x > 1.5).nonzero()


class Quantized(nn.Module):
    def forward(self, x):
        scales, zeros = torch.tensor([0.01, 0.03, 0.02, 0.05]), torch.tensor([3, -4, 0, 9])
        return (
            torch.quantize_per_tensor(x, 0.013, 100, torch.quint8).dequantize(),
            torch.quantize_per_channel(x, scales, zeros, 1, torch.qint8).dequantize(),
        )


def converted_program(path, x):
    """The operations that coremltools makes of no PyTorch function, with PyTorch's results."""
    weights, recurrent, bias = torch.randn(15, 8), torch.randn(15, 5) / 2, torch.randn(15)
    halves, codes = torch.randn(5, 8).half(), torch.randint(-99, 99, (5, 8), dtype=torch.int8)
    scales, zeros = torch.rand(5) + 0.1, torch.arange(5, dtype=torch.int8)
    sizes = {"target_size_height": 9, "target_size_width": 5}

    @Builder.program([Builder.TensorSpec(tuple(x.shape))], opset_version=ct.target.iOS16)
    def program(x):
        steps, _ = Builder.gru(
            x=Builder.squeeze(x=x, axes=[0]),
            initial_h=np.zeros((6, 5), np.float32),
            weight_ih=weights.numpy(),
            weight_hh=recurrent.numpy(),
            bias=bias.numpy(),
            output_sequence=True,
        )
        widened = Builder.constexpr_cast(source_val=halves.numpy(), output_dtype="fp32")
        dequantized = Builder.constexpr_affine_dequantize(
            quantized_data=codes.numpy(), zero_point=zeros.numpy(), scale=scales.numpy(), axis=0
        )
        return (
            steps,
            Builder.matmul(x=x, y=widened, transpose_y=True),
            Builder.matmul(x=x, y=dequantized, transpose_y=True),
            Builder.depth_to_space(
                x=Builder.concat(values=[x, Builder.sin(x=x)], axis=1), block_size=2
            ),
            Builder.space_to_depth(x=x, block_size=2),
            Builder.slice_by_size(x=x, begin=[0, 1, 0, 2], size=[-1, 2, -1, 5]),
            Builder.reduce_prod(x=x, axes=[1]),
            Builder.softsign(x=x),
            Builder.local_response_norm(x=x, size=3, alpha=0.4, beta=0.6, k=2.0),
            Builder.resize_bilinear(x=x, sampling_mode="UNALIGN_CORNERS", **sizes),
            Builder.resize_bilinear(x=x, sampling_mode="STRICT_ALIGN_CORNERS", **sizes),
            Builder.add(x=x, y=Builder.random_uniform(shape=[8], low=2.0, high=2.000001)),
            Builder.add(x=x, y=Builder.random_normal(shape=[8], mean=3.0, stddev=1e-7)),
            Builder.gather_along_axis(x=x, indices=Builder.argsort(x=x, axis=2), axis=2),
        )

    save_converted(program, path)
    states = [torch.zeros(6, 5)]
    for step in x[0]:
        (r, n, z), (to_r, to_n, to_z) = (step @ weights.T + bias).chunk(3, 1), recurrent.chunk(3)
        h = states[-1]
        new = torch.tanh(n + (torch.sigmoid(r + h @ to_r.T) * h) @ to_n.T)
        states.append(torch.lerp(new, h, torch.sigmoid(z + h @ to_z.T)))
    deep = torch.cat([x, x.sin()], 1).unflatten(1, (4, 2)).transpose(1, 2).flatten(1, 2)
    wanted = [
        torch.stack(states[1:]),
        x @ halves.float().T,
        x @ ((codes.float() - zeros[:, None]) * scales[:, None]).T,
        functional.pixel_shuffle(deep, 2),
        functional.pixel_unshuffle(x, 2).unflatten(1, (4, 4)).transpose(1, 2).flatten(1, 2),
        x[:, 1:3, :, 2:7],
        x.prod(1),
        functional.softsign(x),
        functional.local_response_norm(x, 3, 0.4, 0.6, 2),
        functional.interpolate(x, (9, 5), mode="bilinear"),
        functional.interpolate(x, (9, 5), mode="bilinear", align_corners=True),
        x + 2,
        x + 3,
        x.sort(2, descending=True).values,
    ]
    return [y.numpy() for y in wanted]
