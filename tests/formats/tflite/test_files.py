"""What a TFLite file holds beside its operators, and files that are damaged."""

import io
import zipfile

import numpy as np
import pytest
from flatbuffers import flexbuffers

from support.corpus import model_of, reference
from support.measure import assert_close
from support.program import convert, refusal, run_nnferry
from support.runtimes import load_tflite, run_onnx, run_tflite, tflite_operators
from support.tflite_cases import CASES, INT8, mediapipe_options
from support.tflite_models import Kind, TfliteGraph, as_list, parsed, versioned_operators


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.tflite"


@pytest.fixture
def result(tmp_path):
    return tmp_path / "result.tflite"


def small_graph():
    graph = TfliteGraph()
    return graph, graph.TANH(graph.FULLY_CONNECTED(graph.input(2, 3), graph.weight(4, 3), None))


def test_a_signature_is_chosen_and_keeps_its_names(source, result):
    graph, y = small_graph()
    graph.finish(y)
    other = TfliteGraph(outer=graph)
    other.finish(other.EXP(other.input(5)))
    graph.sign("encode", ["features"], ["code"])
    other.sign("decode", ["code"], ["text"])
    graph.save(source, y)
    assert "--signature: encode, decode" in refusal(source, result.with_suffix(".onnx"))
    assert "no signature 'translate'" in refusal(source, result, "--signature", "translate")

    runner = load_tflite(convert(source, result, "--signature", "decode")).get_signature_runner(
        "decode"
    )
    assert_close(runner(code=other.feeds["x"]), {"text": np.exp(other.feeds["x"])})


def test_metadata_and_an_appended_zip_pass_through(source, result, tmp_path):
    graph, y = small_graph()
    entries = {"TFLITE_METADATA": b"described", "min_runtime_version": b"1.5.0"}
    graph.model.metadata = [
        graph.make("Metadata", name=name, buffer=graph.buffer(data))
        for name, data in entries.items()
    ]
    with zipfile.ZipFile(graph.save(source, y), "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("vocabulary.txt", "a\nb\n" * 50, zipfile.ZIP_DEFLATED)

    model = parsed(convert(convert(source, tmp_path / "between.circle"), result))
    kept = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}
    assert kept == {b"TFLITE_METADATA": b"described"}
    content = result.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
        assert archive.testzip() is None
        # Python forgives a directory that counts from elsewhere; the Task library does not.
        assert int.from_bytes(content[-6:-2], "little") == archive.start_dir
    assert_close(run_tflite(result, graph.feeds), run_tflite(source, graph.feeds))


def test_an_unknown_custom_operator_passes_through(source, result, tmp_path):
    graph, y = small_graph()
    options = bytes(flexbuffers.Dumps({"gain": 3}))
    graph.save(
        source, graph.RELU(graph.custom("Warp", options, y, out=graph.tensor("float32", (2, 7))))
    )
    model = parsed(convert(source, result))
    operator = model.subgraphs[0].operators[2]
    assert model.operatorCodes[operator.opcodeIndex].customCode == b"Warp"
    assert bytes(operator.customOptions) == options
    assert list(model.subgraphs[0].tensors[operator.outputs[0]].shape) == [2, 7]
    assert "Warp" in refusal(source, tmp_path / "result.c")


@pytest.mark.parametrize(("padding", "size"), [(1, (8, 10)), (2, (9, 11))])
def test_mediapipe_transposed_convolution(padding, size, source, result):
    """XNNPACK has this custom operator."""
    graph = TfliteGraph()
    operands = graph.input(1, 4, 5, 2), graph.weight(3, 3, 3, 2), graph.weight(3)
    out = graph.tensor("float32", (1, *size, 3))
    graph.save(
        source,
        graph.custom(
            "Convolution2DTransposeBias", mediapipe_options(padding, 2, 2), *operands, out=out
        ),
    )
    assert_close(run_tflite(convert(source, result), graph.feeds), run_tflite(source, graph.feeds))
    assert tflite_operators(result) == ["TRANSPOSE_CONV"]


def test_mediapipe_unpooling_puts_each_maximum_back(source, result):
    graph, options = TfliteGraph(), mediapipe_options(1, 3, 2, 3, 2)
    pooled = graph.custom(
        "MaxPoolingWithArgmax2D", options, graph.input(1, 4, 9, 5), out=["float32"] * 2
    )
    graph.save(source, graph.custom("MaxUnpooling2D", options, *pooled))
    tiles = graph.feeds["x"].reshape(1, 2, 2, 3, 3, 5)
    wanted = np.where(tiles == tiles.max((2, 4), keepdims=True), tiles, 0).reshape(1, 4, 9, 5)
    assert_close(run_tflite(convert(source, result), graph.feeds), [wanted])


def second_call(path, inputs):
    model = load_tflite(path, reference_kernels=True)
    model.allocate_tensors()
    for _ in range(2):
        for detail, value in zip(model.get_input_details(), inputs.values(), strict=True):
            model.set_tensor(detail["index"], value)
        model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


@pytest.mark.parametrize(
    "name", ["lstm-peepholes", "lstm-step", "bidirectional_lstm-merged", "rnn"]
)
def test_fused_layers_keep_their_state_unless_it_is_reset(name, source, result, tmp_path):
    graph = TfliteGraph()
    graph.save(source, *as_list(CASES[name](graph)))
    assert_close(
        second_call(convert(source, result), graph.feeds), second_call(source, graph.feeds)
    )
    convert(source, tmp_path / "result.onnx", "--state", "reset")
    assert_close(run_onnx(tmp_path / "result.onnx", graph.feeds), run_tflite(source, graph.feeds))


def test_an_integer_lstm_keeps_its_state(result):
    model, (inputs, _) = model_of("tflite/mnist-lstm-int8"), reference("tflite/mnist-lstm-int8")
    assert_close(second_call(convert(model, result), inputs), second_call(model, inputs))


@pytest.mark.parametrize("name", ["mlperf-resnet8-float", "pose-hourglass-float"])
def test_the_way_through_onnx_adds_no_operators(name, result, tmp_path):
    model = model_of(f"tflite/{name}")
    convert(convert(model, tmp_path / "between.onnx", "--no-verify"), result, "--no-verify")
    assert len(tflite_operators(result)) <= len(tflite_operators(model))


def test_cutting_keeps_the_quantization(source, result):
    graph = TfliteGraph()
    inner = graph.SKIP_GRAM(graph.input(2, 3), out=graph.tensor(INT8, (2, 3), "inner"))
    graph.save(source, graph.DEQUANTIZE(inner, out="float32"))
    stored = graph.numbers((2, 3), INT8)
    got = run_tflite(convert(source, result, "--input", "inner"), {"inner": stored})
    assert_close(got, [(stored.astype(np.float32) - INT8.zero_point) * np.float32(INT8.scale)])


def test_old_and_odd_files(source):
    """Only the deprecated code, tensors without names of their own, and a buffer at the end."""
    graph, y = small_graph()
    wanted = run_tflite(graph.save(source, y), graph.feeds)
    for code in graph.model.operatorCodes:
        code.builtinCode = 0
    graph.subgraph.tensors[1].name, graph.subgraph.tensors[2].name = None, "x"
    weights = graph.model.buffers[1]
    data, weights.data = bytes(weights.data), None
    weights.offset, weights.size = 4096, len(data)
    source.write_bytes(graph.save(source, y).read_bytes().ljust(4096, b"\0") + data)
    assert_close(run_nnferry(source, graph.feeds), wanted)


def test_blockwise_weights(source):
    graph = TfliteGraph()
    stored, scales = graph.numbers((3, 8), "int8"), np.abs(graph.numbers((3, 2), "float16"))
    details = graph.make(
        "BlockwiseQuantization", scales=graph.constant(scales).index, zero_points=-1, block_size=4
    )
    quantization = graph.make("QuantizationParameters", details_type=2, details=details)
    weights = graph.tensor(
        "int8", (3, 8), buffer=graph.buffer(stored.tobytes()), quantization=quantization
    )
    graph.save(source, graph.FULLY_CONNECTED(graph.input(2, 8), weights, None))
    wanted = graph.feeds["x"] @ (stored * np.repeat(np.float32(scales), 4, axis=1)).T
    assert_close(run_nnferry(source, graph.feeds), [wanted])


def test_unsupported_operators_are_listed_together(source, result):
    graph = TfliteGraph()
    x = graph.input(4)
    graph.LSH_PROJECTION(x)  # no output needs it
    message = refusal(
        graph.save(source, graph.SKIP_GRAM(graph.HASHTABLE_SIZE(graph.HASHTABLE_SIZE(x)))), result
    )
    assert "HASHTABLE_SIZE" in message and "SKIP_GRAM" in message and "LSH" not in message


def set_field(path, value):
    """Damage: sets what a path such as "subgraph.tensors.1.buffer" leads to."""

    def damage(graph):
        *steps, last = path.split(".")
        for step in steps:
            graph = graph[int(step)] if step.isdigit() else getattr(graph, step)
        setattr(graph, last, value)

    return damage


def call_itself(graph):
    graph.IF(True, graph.weight(2, 3), out=graph.tensor("float32", name="again"))
    graph.subgraph.operators[1].inputs = graph.subgraph.operators[2].outputs


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (set_field("subgraph.tensors.1.buffer", 9), "damaged|corrupt"),
        (set_field("subgraph.tensors.1.shape", [4, 2]), "bytes"),
        (set_field("subgraph.tensors.1.shape", [3, 4]), "t0_2"),
        (set_field("subgraph.tensors.0.shape", [1] * 11), "axes"),
        (set_field("subgraph.tensors.0.type", 5), "string values"),
        (set_field("subgraph.operators.0.inputs", [0, 77]), "tensor 77 of 4"),
        (set_field("subgraph.operators.0.inputs", [3, 1]), "cycle"),
        (set_field("subgraph.operators.0.inputs", [0]), "input 1"),
        (set_field("subgraph.operators.0.opcodeIndex", 5), "damaged|corrupt"),
        (set_field("subgraph.operators.0.builtinOptions.fusedActivationFunction", 5), "activation"),
        (set_field("model.operatorCodes.1.builtinCode", 5000), "builtin 5000"),
        (set_field("model.version", 4), "version 4"),
        (set_field("model.subgraphs", []), "no graph"),
        (call_itself, "without end"),
    ],
)
def test_a_damaged_file_is_refused(damage, cause, source, result):
    graph, y = small_graph()
    damage(graph)
    message = refusal(graph.save(source, y), result)
    assert any(word in message for word in cause.split("|")), message


def test_a_truncated_file_is_refused(source, result):
    graph, y = small_graph()
    content = graph.save(source, y).read_bytes()
    for size in range(8, len(content) - 8, 29):
        source.write_bytes(content[:size])
        assert source.name in refusal(source, result)


def versions_of(build, source, result):
    graph = TfliteGraph()
    graph.save(source, *as_list(build(graph)))
    return set(versioned_operators(convert(source, result, "--no-verify")))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("convolution-float32", {("CONV_2D", 1)}),
        ("convolution-uint8", {("CONV_2D", 1)}),
        ("convolution-float16", {("CONV_2D", 1), ("DEQUANTIZE", 3)}),
        ("convolution-widened", {("CONV_2D", 1), ("DEQUANTIZE", 5)}),
        ("convolution-int8", {("CONV_2D", 3)}),
        ("convolution-hybrid", {("CONV_2D", 5)}),
        ("convolution-int4", {("CONV_2D", 7)}),
        ("grouped_convolution-float32", {("CONV_2D", 6)}),
        ("depthwise-float32", {("DEPTHWISE_CONV_2D", 1), ("DEPTHWISE_CONV_2D", 2)}),
        ("dense-float32", {("FULLY_CONNECTED", 1), ("FULLY_CONNECTED", 5)}),
        ("dense-hybrid", {("FULLY_CONNECTED", 12)}),
        ("matrix_products-int16", {("BATCH_MATMUL", 3)}),
        ("dilation_by_blocks", {("CONV_2D", 1)}),
        ("lstm-hybrid", {("UNIDIRECTIONAL_SEQUENCE_LSTM", 2)}),
    ],
)
def test_operators_have_their_lowest_version(name, wanted, source, result):
    assert versions_of(CASES[name], source, result) == wanted


def test_a_transpose_needs_the_version_of_its_rank_and_element(source, result):
    def build(graph):
        operands = [
            graph.input(2, 3),
            graph.input(2, 3, kind=Kind("int8", 0.1)),
            graph.input(2, 3, 4, 5, 6),
        ]
        orders = [[1, 0], [1, 0], [4, 2, 0, 3, 1]]
        return list(map(graph.TRANSPOSE, operands, orders))

    assert versions_of(build, source, result) == {("TRANSPOSE", version) for version in (1, 2, 4)}
