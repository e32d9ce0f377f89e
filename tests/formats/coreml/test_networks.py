"""The neural networks of `.mlmodel` files, as coremltools makes them, judged by PyTorch."""

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from coremltools.models.neural_network import quantization_utils as quantization
from torch import nn
from torch.nn import functional

from support import coreml_cases as cases
from support.coreml_cases import assert_reads, converted
from support.measure import assert_close
from support.program import convert, run_nnferry
from support.schema import ALIKE, IGNORED, dump_schema

pytestmark = pytest.mark.frameworks

LINEAR, TABLE = "_linear_quantization", "_lookup_table_quantization_linear"


class Simple(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(8, 3)

    def forward(self, x):
        return self.rnn(x[0, :, :1])


class Weighted(cases.Layers):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(8, 3)

    def forward(self, x):
        return self.conv(x), self.up(x), self.linear(x), self.embedding(x.argmax(3))


@pytest.fixture
def x():
    return cases.sample()


@pytest.mark.parametrize("module", [cases.Operators, cases.Indexing, cases.Recurrent, Simple])
def test_network_from_pytorch(tmp_path, x, module):
    assert_reads(tmp_path / "m.mlmodel", x, converted(module(), tmp_path / "m.mlmodel", x))


def test_network_with_a_free_size(tmp_path, x):
    path, inputs = tmp_path / "m.mlmodel", [ct.TensorType("x", (1, 4, 6, ct.RangeDim(1, 32)))]
    assert_reads(path, x, converted(cases.FreeSizes(), path, x, inputs=inputs))


@pytest.mark.parametrize(("bits", "mode"), [(8, LINEAR), (7, TABLE), (16, LINEAR)])
def test_quantized_network(tmp_path, x, bits, mode):
    path = tmp_path / "m.mlmodel"
    wanted = converted(Weighted(), path, x)
    spec = quantization._quantize_spec_weights(ct.utils.load_spec(str(path)), bits, mode)
    path.write_bytes(spec.SerializeToString())
    assert_reads(path, x, wanted, 3e-2)


def first_generation(shape):
    """A network whose tensors have five axes, as converters of Caffe and Keras made them."""
    return NeuralNetworkBuilder([("x", datatypes.Array(*shape))], [("y", None)])


def assert_layers(builder, path, x, wanted):
    del builder.spec.description.output[:]
    for name in wanted:
        builder.spec.description.output.add(name=name).type.multiArrayType.SetInParent()
    path.write_bytes(builder.spec.SerializeToString())
    got = run_nnferry(path, {"x": x.numpy()})
    assert_close(got, {name: y.detach().numpy() for name, y in wanted.items()})


def test_layers_that_only_older_converters_made(tmp_path, x):
    x, builder, wanted = x[0], first_generation((4, 6, 8)), {}
    scale, bias = torch.randn(4), torch.randn(1, 6, 8)

    def add(name, y, kind, inputs="x", **settings):
        key = "input_name" if isinstance(inputs, str) else "input_names"
        getattr(builder, f"add_{kind}")(name=name, output_name=name, **{key: inputs}, **settings)
        wanted[name] = y

    scaled = x * scale[:, None, None] + bias
    weights = {"W": scale.numpy(), "b": bias.numpy(), "shape_scale": [4], "shape_bias": [1, 6, 8]}
    add("scaled", scaled, "scale", has_bias=True, **weights)
    add("biased", x + scale[:, None, None], "bias", b=scale.numpy(), shape_bias=[4])
    for mode, y in {"AVE": (x + scaled) / 2, "MAX": x.maximum(scaled)}.items():
        add(mode, y, "elementwise", ["x", "scaled"], mode=mode)
    response = functional.local_response_norm(x[None], 3, 0.4, 0.6, 2)[0]
    add("response", response, "lrn", alpha=0.4, beta=0.6, local_size=3, k=2)
    add("unit", x / x.norm(), "l2_normalize")
    add("within", functional.instance_norm(x[None])[0], "mvn", across_channels=False)
    add("centred", x - x.mean(), "mvn", normalize_variance=False)
    borders = {"top": 1, "bottom": 2, "left": 3, "right": 0}
    add("crop", x[:, 1:4, 3:], "crop", ["x"], offset=[0, 0], **borders)
    add("like", x[:, 2:5, 1:6], "crop", ["x", "crop"], offset=[2, 1], **borders)
    add("slice", x[:, :, 1:-1:2], "slice", axis="width", start_index=1, end_index=-1, stride=2)
    add("permute", x.permute(2, 0, 1), "permute", dim=[0, 3, 1, 2])
    last = x.permute(1, 2, 0).reshape(4, 16, 3).permute(2, 0, 1)
    add("reshape", last, "reshape", target_shape=[3, 4, 16], mode=1)
    add("shuffle", functional.pixel_shuffle(x, 2), "reorganize_data", mode="PIXEL_SHUFFLE")
    add("magnitudes", x.abs().sum(0, keepdim=True), "reduce", axis="C", mode="L1")
    add("means", x.mean((1, 2)), "reduce", axis="HW", mode="avg")
    add("best", x.argmax(1, keepdim=True).float(), "reduce", axis="H", mode="argmax")
    add("sums", wanted["biased"].sum((1, 2)), "reduce", "biased", axis="HW", mode="sum")
    cosine = functional.cosine_similarity(wanted["means"], wanted["sums"], 0)[None]
    add("cosine", cosine, "elementwise", ["means", "sums"], mode="COS")
    resized = functional.interpolate(x[None], (7, 5), mode="bilinear", align_corners=True)[0]
    add("resized", resized, "resize_bilinear", target_height=7, target_width=5)
    tanh = 1.5 * torch.tanh(0.5 * x)
    add("tanh", tanh, "activation", non_linearity="SCALED_TANH", params=[1.5, 0.5])
    builder.add_split("split", "x", ["first", "second"])
    builder.add_load_constant("constant", "constant", bias.numpy(), [1, 6, 8])
    wanted |= {"first": x[:2], "second": x[2:], "constant": bias}
    assert_layers(builder, tmp_path / "m.mlmodel", x, wanted)


def test_embedding_and_gru_over_a_sequence(tmp_path):
    torch.manual_seed(0)
    x, builder, table = torch.tensor([4.0, 0, 6, 2]), first_generation((4,)), torch.randn(3, 7)
    weights, recurrent, bias = torch.randn(3, 5, 3), torch.randn(3, 5, 5) / 2, torch.randn(3, 5)
    builder.add_permute("permute", [1, 0, 2, 3], "x", "words")
    builder.add_embedding("embedding", table.numpy(), None, 7, 3, False, "words", "vectors")
    arrays = [list(each.numpy()) for each in (recurrent, weights, bias)]
    settings = {"inner_activation": "SIGMOID", "output_all": True, "reverse_input": True}
    builder.add_gru("gru", *arrays, 5, 3, ["vectors"], ["y"], **settings)
    states = [torch.zeros(5)]
    for vector in table.T[x.long()].flip(0):
        (z, r, n), h = weights @ vector + bias, states[-1]
        new = torch.tanh(n + recurrent[2] @ (torch.sigmoid(r + recurrent[1] @ h) * h))
        states.append(torch.lerp(new, h, torch.sigmoid(z + recurrent[0] @ h)))
    assert_layers(builder, tmp_path / "m.mlmodel", x, {"y": torch.stack(states[1:])})


@pytest.mark.parametrize("kind", ["blue first", "gray", "mean image"])
def test_preprocessing(tmp_path, kind):
    torch.manual_seed(0)
    channels, path = 1 if kind == "gray" else 3, tmp_path / "m.mlmodel"
    pixels = torch.randint(0, 256, (channels, 5, 7), dtype=torch.uint8)
    layer, bias, mean = nn.Conv2d(channels, 2, 3), [-1.0, 0.5, 0.25], torch.rand(3, 5, 7) * 255
    x = (
        pixels - mean
        if kind == "mean image"
        else pixels / 64 + torch.tensor(bias)[:channels, None, None]
    )
    layout, offset = ("G", bias[0]) if kind == "gray" else ("BGR", bias)
    image = ct.ImageType("x", x[None].shape, scale=1 / 64, bias=offset, color_layout=layout)
    wanted = converted(layer, path, x[None], inputs=[image])
    if kind == "mean image":
        spec = ct.utils.load_spec(str(path))
        spec.neuralNetwork.preprocessing[0].meanImage.meanImage.extend(np.ravel(mean))
        path.write_bytes(spec.SerializeToString())
    assert_reads(path, pixels, wanted)
    assert_reads(convert(path, tmp_path / "m.mlpackage"), pixels, wanted)


def test_schema_has_the_types_of_their_fields():
    """Our names are our own, and one message of ours may serve several of theirs."""
    messages, unmatched = dump_schema("formats/coreml/schema.h", "CoremlModel"), {}
    pairs = [("CoremlModel", ct.proto.Model_pb2.Model.DESCRIPTOR)]
    for name, described in pairs:
        for ours in messages[name]:
            theirs, where = described.fields_by_number.get(ours["number"]), (name, ours["name"])
            unmatched[where] = unmatched.get(where, True) and theirs is None
            if theirs is None or ours["type"] == IGNORED:
                continue
            integers = {theirs.TYPE_INT32, theirs.TYPE_INT64, theirs.TYPE_UINT64, theirs.TYPE_BOOL}
            alike = [*ALIKE, integers, {theirs.TYPE_BYTES, theirs.TYPE_MESSAGE}]
            types = {ours["type"], theirs.type}
            assert len(types) == 1 or any(types <= each for each in alike), (
                where,
                theirs.full_name,
            )
            nested = ours["nested"], theirs.message_type
            if all(nested) and nested not in pairs:
                pairs.append(nested)
    assert not [where for where, is_unknown in unmatched.items() if is_unknown]


def test_the_forget_bias_adds_nothing(tmp_path):
    """Apple's converter sets it for Keras's layers, and copies their weights as they are."""
    torch.manual_seed(0)
    lstm, x = nn.LSTM(4, 3), torch.randn(5, 1, 4)

    def gates(tensor):
        return [tensor.detach().chunk(4)[gate].numpy() for gate in (0, 1, 3, 2)]

    builder = NeuralNetworkBuilder(
        [("x", datatypes.Array(5, 1, 4, 1, 1))], [("y", None)], disable_rank5_shape_mapping=True
    )
    weights = (
        gates(lstm.weight_hh_l0),
        gates(lstm.weight_ih_l0),
        gates(lstm.bias_ih_l0 + lstm.bias_hh_l0),
    )
    builder.add_unilstm("lstm", *weights, 3, 4, ["x"], ["y"], output_all=True, forget_bias=True)
    assert_layers(
        builder, tmp_path / "m.mlmodel", x[..., None, None], {"y": lstm(x)[0][..., None, None]}
    )
