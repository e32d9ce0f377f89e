"""What scripted code does besides operators: Python's objects, control flow, writes and state."""

import enum
import math
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
from torch import Tensor, nn

from support.measure import assert_close
from support.program import convert, nnferry, refusal, report, run_nnferry
from support.pytorch_programs import layer, random_tensor
from support.runtimes import onnx_operators
from support.streams import stream_converted
from support.torchscript_modules import assert_like_pytorch, loaded, results_of, saved

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

X = random_tensor(4, 6)
FREE = ["--shape", "x=rows,6"]


def numbers(x):
    rows, columns = x.shape
    figures = [rows // -3, -columns % 4, min(rows, 3), max([1, rows]), rows << 2]
    reals = [
        rows / 3,
        columns**2,
        float(abs(-3)),
        math.sqrt(columns),
        float(math.floor(-1.5)),
        float(round(2.5)),
        7.5 % 2,
    ]
    ranged = list(range(columns, -3, -4))
    truths = [rows in [1, 4], not rows > 2 or columns == 6, x.shape == (4, 6), all([True, False])]
    return x * sum(reals), torch.tensor(reals), torch.tensor(ranged), torch.tensor(truths), figures


def containers(x):
    parts = list(x.unbind(1))
    alias = parts
    alias.reverse()
    parts.insert(-1, parts.pop(0) * 2)
    parts += parts[1:5:2] + [x[:, 0]] * 2
    del parts[2]
    table = {"b": parts[0], "a": parts[-1]}
    table["c"] = table.get("d", parts[3])
    table.update({"b": table.pop("a") + 1})
    for index, (key, value) in enumerate(table.items()):
        alias[index] = value * len(f"{key}{index}") if "c" in key else -value
    return torch.stack(alias[::-1]), table


def writes(x):
    y = x.clone()
    row, flat = y[1], y.view(-1)
    y[:, 2:4] *= 2
    row.add_(y[0])
    y.t()[0] = 5.0
    y[y < -1] = 0.5
    left, right = y.chunk(2, 1)
    right.copy_(left.relu())
    y.reshape(2, 12)[0, ::5] -= 1
    z = y.clone()
    z.unsqueeze_(0)
    torch.add(y, 1, out=y)
    return y, row, flat, z


def branches(x):
    y, scale, kept = x.clone(), 1, x[0]
    if x.sum() > 0:
        y[0] += 1
        scale = 3
        if x.max() > 100:
            raise ValueError("too large")
    elif x.min() < -1:
        return -x, x[1]
    else:
        kept = x[:, :2].flatten()
    return y * scale, kept


def loops(x):
    total, rounds, rows = x.abs(), 0, torch.zeros_like(x)
    while total.sum() < 500:
        total = total * 2 + 1
        rounds += 1
        if rounds == 4:
            break
    for i in range(x.size(0)):
        if i == 1:
            continue
        rows[i] = x[i] * i + rows[i - 1]
    return total * rounds, rows


def search(x):
    for i in range(3):
        if x[i, 0] > 0:
            return x[i]
    return x.sum(0)


def growing(x):
    found = x[:1]
    while found.size(0) < x.size(0) and found.sum() < 50:
        found = torch.cat([found, found[-1:] + 1])
    return found


def appending(x):
    rows, steps, chosen, total = x.unbind(0), [], [x[0][None]], torch.zeros(6)
    for i in range(len(rows)):
        total = (total + rows[i]).tanh()
        steps += [total]
        if total[0] > 0:
            chosen.append(total[None] * 2)
    return torch.stack(steps, 1), torch.cat(chosen, 1), steps[-1] * len(chosen)


@pytest.mark.parametrize("function", [containers, writes])
def test_what_is_known_beforehand(tmp_path, function):
    assert_like_pytorch(saved(function, tmp_path / "m.pt"), [{"x": X}], targets=["onnx", "tflite"])
    assert not {"If", "Loop"} & set(onnx_operators(tmp_path / "m.onnx"))


def test_numbers(tmp_path):
    source = saved(numbers, tmp_path / "m.pt")
    got = run_nnferry(source, {"x": X.numpy()}, *FREE)
    *tensors, figures = loaded(source)(X)
    del figures[1]  # it is constant, and so no output
    assert_close(list(got.values())[:4], [each.numpy() for each in tensors])
    assert [float(each) for each in list(got.values())[4:]] == figures


@pytest.mark.parametrize("flags", [None, FREE])
@pytest.mark.parametrize("function", [branches, loops, search, growing, appending])
def test_what_the_data_decides(tmp_path, function, flags):
    inputs = [X, -X, X.abs() * -0.1, X * 20] + [random_tensor(7, 6)] * bool(flags)
    assert_like_pytorch(saved(function, tmp_path / "m.pt"), [{"x": x} for x in inputs], flags)


def unpacked_chunks(x):
    first, second, third = x.chunk(3)
    parts = x.exp().chunk(3)
    y = x * 2
    a, b, c = parts
    return first, second, third, a, b, c, y


def chunks_from_the_start(x):
    parts = x.clone().chunk(4)
    parts[1].mul_(2)
    return parts[0], parts[1], parts[2]


def chunks_that_divide(x):
    parts = torch.cat([x, x * 2, x * 3]).chunk(3)
    return parts[-1] * len(parts)


def chunks_of_many(x):
    parts = torch.cat([x, torch.ones(5, 6)]).chunk(3)
    return parts[-1] * len(parts)


def sections(x):
    parts = x.tensor_split(4)
    return parts[-1].sum(0) * len(parts), parts[1]


def padding_to_even(x):
    for _ in range(8):
        missing = max(math.ceil(x.size(0) / 2) * 2 + 1 - x.size(0), 0)
        x = nn.functional.pad(x, [0, 0, missing // 2, missing - missing // 2])
        x = nn.functional.avg_pool1d(x.t(), 3, 2).t() * 3
    return x


def rounded_quotients(x):
    n = x.size(0)
    return x[: math.floor(n / 3)], x[: int(n / 2)], x * int((n - 7) / 2) + math.ceil((2 - n) / 4)


def adding_in_place(x):
    h, c = torch.zeros(6), torch.ones(6)
    for i in range(x.size(0)):
        h += x[i]
        for _ in range(i):
            c *= 0.5
            c = c + h
        if h[0] > 0:
            h[1:] -= 1
        h = h.tanh()
    return h, c


@pytest.mark.parametrize(
    ("function", "lengths"),
    [
        (unpacked_chunks, [3, 5, 7]),
        (chunks_from_the_start, [3, 5, 6, 8, 9]),
        (chunks_that_divide, [1, 4]),
        (chunks_of_many, [1, 2, 4]),
        (sections, [2, 5, 9]),
        (padding_to_even, [5, 600, 777]),
        (rounded_quotients, [4, 5, 9]),
        (adding_in_place, [1, 2, 5]),
    ],
)
def test_what_a_free_size_decides(tmp_path, function, lengths):
    calls = [{"x": random_tensor(length, 6)} for length in lengths]
    assert_like_pytorch(saved(function, tmp_path / "m.pt"), calls, FREE)


class Scaling(nn.Module):
    def __init__(self, scale, mode):
        super().__init__()
        self.scale, self.mode = scale, mode

    def forward(self, x):
        return nn.functional.interpolate(x, scale_factor=self.scale, mode=self.mode)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("scale", [0.7, 0.8, 1 / 3, 1.2, 1.25])
def test_any_scale_at_free_sizes(tmp_path, scale, mode):
    sizes = [(10, 90), (7, 30), (21, 15)]
    if mode != "nearest":  # for which PyTorch's kernels disagree where an axis keeps its size
        sizes += [(3, 9), (3, 3)]
    calls = [{"x": random_tensor(1, 2, *size)} for size in sizes]
    source = saved(Scaling(scale, mode), tmp_path / "m.pt")
    assert_like_pytorch(source, calls, ["--shape", "1,2,height,width"])


def identities(x):
    y = x + 1
    same = [y.float(), y.contiguous(), y.type_as(x), torch.dropout(y, 0.5, False), y.flatten(1)]
    others = [y.double(), y.view(4, 6), y.detach(), y[:], y.flatten(), y.to(torch.float, copy=True)]
    truths = [each is y for each in same + others]
    y.float().unsqueeze_(0)
    return torch.tensor(truths), y


def test_an_operator_may_return_its_operand_itself(tmp_path):
    assert_like_pytorch(saved(identities, tmp_path / "m.pt"), [{"x": X}])


def skipping(x):
    found = x[x[:, 0] > 0]
    if found.size(0) > 0:
        found = found.reshape(-1, 2, 3)
    return found


def test_a_branch_for_nothing_found_fails_if_its_tensors_have_other_axes(tmp_path):
    source = saved(skipping, tmp_path / "m.pt")
    assert_like_pytorch(source, [{"x": X}, {"x": X.abs()}])
    with pytest.raises(AssertionError, match="something to work on"):
        run_nnferry(source, {"x": -X.abs().numpy()}, "--shape", "4,6")


def ragged(x):
    return torch.cat([x[:i] for i in range(x.size(0))])


def doubtful(x):
    y = x.t() + 1
    y.reshape(-1).zero_()
    return y


def last_chunk(x):
    return x.chunk(3)[-1]


def every_chunk(x):
    return torch.stack([each.mean(0) for each in x.chunk(4)])


def reversed_chunks(x):
    parts = x.chunk(2)
    parts.reverse()
    return parts[0]


def reversed_rows(x):
    rows = x.unbind(0)
    rows.reverse()
    return rows[0]


def splitting(x):
    return x.split(2)[-1]


def first_round_writes(x):
    y = x * 1
    h = y
    for _ in range(x.size(0)):
        h.add_(1)
        h = h * 2
    return y, h


def one_tensor_twice(x):
    a, b = torch.zeros(6), torch.ones(6)
    for i in range(x.size(0)):
        a += x[i]
        a = a + b
        b = a
    return a


def one_tensor_twice_later(x):
    a, b, now, soon, later = torch.zeros(6), torch.ones(6), False, False, False
    for i in range(x.size(0)):
        a += x[i]
        a, b = a + b, b * 2
        if now:
            b = a
        now, soon, later = soon, later, True
    return a


def none_at_first(x):
    last: Tensor | None = None
    for i in range(x.size(0)):
        last = x[i] if last is None else last + x[i]
    assert last is not None
    return last


def sorting(x):
    order = [1, 0]
    order.sort()
    return x.permute(order)


def ranks(x):
    return x if x.sum() > 0 else x[0]


def checks(x):
    assert x.size(1) == 5, f"{x.size(1)} columns in {x.size(0)} rows"
    return x


def lacking(x):
    y = torch.linalg.svdvals(x)
    return (y.unsqueeze(0) if y.dim() == 1 else y) + torch.linalg.pinv(x), x.exp()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (ragged, "fix them with --shape"),
        (sorting, "aten.sort"),
        (doubtful, "(forward) changes a tensor in place"),
        (first_round_writes, "shares its memory"),
        (one_tensor_twice, "shares its memory"),
        (one_tensor_twice_later, "shares its memory"),
        (none_at_first, "(forward), the variable 'last' may be None"),
        (last_chunk, "fewer than 3 parts"),
        (every_chunk, "fewer than 4 parts"),
        (reversed_chunks, "fewer than 2 parts"),
        (reversed_rows, "the length of a list"),
        (splitting, "the number of parts must be known"),
        (ranks, "float32[rows, 6] or float32[6]"),
        (checks, "6 columns in ? rows"),
        (lacking, "aten.linalg_svdvals"),
        (lacking, "aten.linalg_pinv"),
    ],
)
def test_refusals(tmp_path, function, words):
    assert words in refusal(saved(function, tmp_path / "m.pt"), tmp_path / "m.onnx", *FREE)


def test_an_encoder_that_was_traced_with_nested_tensors(tmp_path):
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            block = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
            self.encoder = nn.TransformerEncoder(block, 1)

        def forward(self, x, mask):
            return self.encoder(x, src_key_padding_mask=mask)

    module, inputs = layer(Masked()), {"x": X[None], "mask": torch.arange(4)[None] > 2}
    with torch.no_grad():
        source = saved(module, tmp_path / "m.pt", *inputs.values())
    assert "trace it with gradients on" in refusal(source, tmp_path / "m.onnx")
    source = saved(module.requires_grad_(), tmp_path / "m.pt", *inputs.values())
    assert_like_pytorch(source, [inputs])


def test_what_no_output_needs_may_be_lacking(tmp_path):
    source = saved(lacking, tmp_path / "m.pt")
    got = run_nnferry(source, {"x": X.numpy()}, *FREE, "--output", "output_1")
    assert_close(got, {"output_1": X.exp().numpy()})


# The interface


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLED = 2


@torch.jit.script
class Box:
    def __init__(self, x):
        self.x = x

    def grow(self):
        self.x = self.x + 1


class Rich(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mode = nn.Embedding(9, 6), Mode.DOUBLED
        self.gains = {"a": 2.0, "b": -1.0}

    def forward(
        self,
        tokens,
        keep,
        pair: Pair,
        more: list[Tensor],
        named: dict[str, Tensor],
        count: int,
        bias: Tensor | None = None,
        gain: float = 0.5,
    ):
        box = Box(self.table(tokens[1:]).masked_fill(~keep, 0) * count * gain)
        with torch.no_grad():
            box.grow()
        y = box.x * (2 if self.mode == Mode.DOUBLED else 1)
        y = y if bias is None else y + bias
        sums = {key: value * self.gains[key] for key, value in named.items()}
        return y, None, Pair(pair.high, torch.cat(more) + pair.low), sums

    @torch.jit.export
    def embed(self, tokens):
        return self.table(tokens)


def test_inputs_and_outputs(tmp_path):
    source = saved(layer(Rich()), tmp_path / "m.pt")
    tokens, keep, v = torch.tensor([1, 8, 3]), X[0] > 0, random_tensor(6)
    given = {"tokens": tokens, "keep": keep, "pair_low": v, "pair_high": X, "more_0": v[:2]}
    given |= {"more_1": v[2:], "named_b": v, "named_a": X}
    flags = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in given.items()]
    arguments = (tokens, keep, Pair(v, X), [v[:2], v[2:]], {"b": v, "a": X}, 3)
    arrays = {name: x.numpy() for name, x in given.items()}

    got = run_nnferry(source, arrays | {"count": np.int64(3)}, *flags)
    assert list(got) == ["output_0", "output_2_low", "output_2_high", "output_3_b", "output_3_a"]
    assert_close(list(got.values()), results_of(loaded(source), *arguments))
    flags += ["--set", "count=3", "--set", "gain=4", "--shape", "bias=6"]
    got = run_nnferry(source, arrays | {"bias": v.numpy()}, *flags)
    assert_close(list(got.values()), results_of(loaded(source), *arguments, v, 4.0))
    types = {each["name"]: each["dtype"] for each in report("inspect", source, *flags)["inputs"]}
    assert list(types.values())[:3] == ["int64", "bool", "float32"]

    got = run_nnferry(source, {"tokens": arrays["tokens"]}, "--signature", "embed", "--shape", 3)
    assert_close(list(got.values()), results_of(loaded(source).embed, tokens))
    assert "no shape for tokens, keep, pair_low" in refusal(source, tmp_path / "m.onnx")
    assert "forward, embed" in refusal(source, tmp_path / "m.onnx", "--signature", "other")


def test_a_module_in_training_mode_is_read_as_after_eval(tmp_path):
    module = nn.Sequential(layer(nn.BatchNorm1d(6)), nn.Dropout()).train()
    source = saved(module, tmp_path / "m.pt")
    assert "as after eval()" in nnferry("inspect", source, "--shape", "4,6").stdout
    got = run_nnferry(source, {"input": X.numpy()}, "--shape", "4,6")
    assert_close(list(got.values()), results_of(module.eval(), X))
    traced = saved(module.train(), tmp_path / "traced.pt", X)
    assert "training mode" in refusal(traced, tmp_path / "m.onnx")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(6, 6), nn.Tanh()

    def forward(self, x):
        return self.act(x + self.act(self.fc(x)))


@pytest.mark.parametrize("is_traced", [False, True])
def test_tensors_have_the_paths_of_their_modules(tmp_path, is_traced):
    module = layer(nn.Sequential(Block(), Block(), nn.Linear(6, 2)))
    source = saved(module, tmp_path / "m.pt", *[X][:is_traced])
    nodes = onnx.load(convert(source, tmp_path / "m.onnx", "--shape", "4,6")).graph.node
    paths = [f"{i}.{name}" for i in range(2) for name in ["fc", "act", "add", "act_1"]]
    assert [node.output[0] for node in nodes] == [*paths, "output"]
    (middle,) = results_of(module[0], X)
    got = run_nnferry(source, {"input": X.numpy()}, "--shape", "4,6", "--output", "0")
    assert_close(got, {"0": middle})
    got = run_nnferry(source, {"0": middle}, "--input", "0", "--shape", "4,6")
    assert_close(list(got.values()), results_of(module, X))


# State


class Buffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("past", torch.linspace(-1, 1, 30).reshape(5, 6))
        self.register_buffer("unread", torch.zeros(6))

    def forward(self, x):
        self.past[:] = torch.cat([self.past[4:], x])
        self.past[0].mul_(0.5)
        self.unread += x[0]
        return self.past.sum(0)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.pair, self.table = 1.0, (torch.ones(6), torch.zeros(6)), torch.zeros(0)

    def forward(self, x):
        if self.table.numel() == 0:
            self.table = torch.arange(6.0)
        self.gain *= 0.5
        self.pair = (self.pair[1] + x[0], self.pair[0])
        return x * self.gain + self.pair[0] * self.table


class Rebinding(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = torch.ones(6)

    def forward(self, x):
        self.hidden += x[0]
        self.hidden = self.hidden.tanh()
        return x * self.hidden


class FromZeroes(nn.Module):
    hidden: Tensor | None

    def __init__(self):
        super().__init__()
        self.cell, self.hidden = nn.GRUCell(6, 3), None

    def forward(self, x):
        y = self.cell(x, self.hidden)
        self.hidden = y
        return y


class FromTheFirstInput(nn.Module):
    mean: Tensor | None

    def __init__(self):
        super().__init__()
        self.mean = None

    def forward(self, x):
        old = self.mean
        mean = x if old is None else old * 0.75 + x * 0.25
        self.mean = mean
        return x - mean


class Boxed(nn.Module):
    box: Box | None

    def __init__(self):
        super().__init__()
        self.box = None

    def forward(self, x):
        old = self.box
        self.box = Box(x * 2)
        return x if old is None else x + old.x


@pytest.mark.parametrize(
    ("kind", "is_traced", "pieces"),
    [
        (Buffers, False, ["past"]),
        (Buffers, True, ["past"]),
        (Counting, False, ["gain", "pair.0", "pair.1"]),
        (Boxed, False, ["box.0", "has_started"]),
        (Rebinding, False, ["hidden"]),
        (FromZeroes, False, ["hidden"]),
        (FromTheFirstInput, False, ["mean", "has_started"]),
    ],
)
def test_attributes_that_change_are_state(tmp_path, kind, is_traced, pieces):
    source = saved(layer(kind()), tmp_path / "m.pt", *[X][:is_traced])
    calls, module, flags = random_tensor(6, 4, 6), loaded(source), ["--shape", "4,6"]
    wanted = np.stack([results_of(module, x)[0] for x in calls])
    assert [piece["name"] for piece in report("inspect", source, *flags)["state"]] == pieces
    for ending in (".tflite", ".onnx"):
        result = tmp_path / f"m{ending}"
        narrow = ["--narrow"] * (kind is Counting and ending == ".tflite")  # Python's float
        assert_close(
            stream_converted(source, result, {"x": calls.numpy()}, *flags, *narrow), [wanted]
        )
    first = run_nnferry(source, {"x": calls[0].numpy()}, *flags, "--state", "reset")
    assert_close(list(first.values()), [wanted[0]])


class Cache(nn.Module):
    def __init__(self, is_read):
        super().__init__()
        self.seen, self.is_read = torch.zeros(0, 6), is_read

    def forward(self, x):
        self.seen = torch.cat([self.seen, x])
        return self.seen.sum(0) if self.is_read else x.exp()


def test_state_that_grows_matters_only_if_it_is_read(tmp_path):
    message = refusal(saved(Cache(True), tmp_path / "m.pt"), tmp_path / "m.onnx", "--shape", "4,6")
    assert "'seen' is float32[4, 6] after one call and float32[8, 6]" in message
    assert_like_pytorch(saved(Cache(False), tmp_path / "m.pt"), [{"x": X}], FREE)


def accumulating(x, total):
    return total.add_(x) * 2


def test_an_input_that_changes_in_place(tmp_path):
    source, calls = saved(accumulating, tmp_path / "m.pt"), random_tensor(6, 4, 6).numpy()
    flags = ["--shape", "x=4,6", "--shape", "total=4,6"]
    got = stream_converted(source, tmp_path / "m.tflite", {"x": calls}, *flags, "--carry", "total")
    assert_close(got, [np.cumsum(calls, 0) * 2])
    assert "--carry total" in nnferry("inspect", source, *flags).stdout
