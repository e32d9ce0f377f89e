"""What the C writer promises about its files, apart from their numbers."""

import re

import numpy as np
import pytest

from support.corpus import model_of, reference, scoreboard
from support.generated_c import WARNINGS, CompiledModel, call, macros, run_c
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.platforms import PLATFORMS
from support.program import convert, refusal, report
from support.runtimes import run_onnx, run_tflite

NATIVE = ("gcc", "-O1", "-std=c99", *WARNINGS)


def small_model(path, name="x", layer="conv"):
    graph = OnnxGraph()
    y = graph.Conv(graph.input(1, 3, 8, 9, name=name), graph.weight(5, 3, 3, 2), name=layer)
    return graph.save(path, graph.Relu(y)), graph.feeds


def convert_case(case, folder, *flags):
    (value,) = reference(f"tflite/{case}")[0].values()
    shape = ",".join(map(str, value.shape))
    return convert(model_of(f"tflite/{case}"), folder / "m.c", "--shape", shape, *flags)


def workspace_of(graph, path, *outputs):
    source = convert(graph.save(path / "m.onnx", *outputs), path / "m.c")
    return int(macros(source)["WORKSPACE_BYTES"])


def test_models_with_branches_and_recurrences():
    scoreboard("c", "onnx/silero-vad", "tflite/mnist-lstm-float", "tflite/blazeface-fp16")


@pytest.mark.parametrize("platform", ["native", "aarch64", "cortex-m4"])
@pytest.mark.parametrize("case", ["mlperf-vww-int8", "mlperf-resnet8-float"])
def test_real_models(case, platform, tmp_path):
    model, (inputs, _) = model_of(f"tflite/{case}"), reference(f"tflite/{case}")
    got = run_c(convert_case(case, tmp_path), inputs, platform)
    assert_close(got, run_tflite(model, inputs, reference_kernels=True))


def test_header_gives_the_quantization(tmp_path):
    found = macros(convert_case("mlperf-resnet8-int8", tmp_path))
    wanted = {"TYPE": "int8_t", "SHAPE": "{1, 10}", "SCALE": "0.00390625f", "ZERO_POINT": "(-128)"}
    assert {key: found[f"OUTPUT_0_{key}"] for key in wanted} == wanted
    assert int(found["WORKSPACE_BYTES"]) <= 3 * 32 * 32 * 16


def test_object_is_self_contained_and_constant(tmp_path):
    source = convert(small_model(tmp_path / "m.onnx")[0], tmp_path / "m.c")
    call(*NATIVE, "-c", source, "-o", tmp_path / "m.o")
    symbols = [line.split()[-2:] for line in call("nm", tmp_path / "m.o").splitlines()]
    assert [name for kind, name in symbols if kind not in "trU"] == ["m_run"]
    assert {name for kind, name in symbols if kind == "U"} <= {
        "memcpy",
        "memset",
        "__stack_chk_fail",
    }
    text = source.read_text()
    assert "nn_conv(" in text
    assert not re.search("nn_pool|nn_conv_int8|nn_zip", text)


def test_same_input_gives_the_same_bytes(tmp_path):
    texts = [
        convert_case("mlperf-resnet8-float", tmp_path, "--threads", n).read_bytes() for n in (1, 3)
    ]
    assert texts[0] == texts[1]


def test_two_models_with_awkward_names_link_into_a_cpp_program(tmp_path):
    name = 'a */ "b" \\ ??/\n#error é/*'
    model, _ = small_model(tmp_path / "m.onnx", name, f"{name} layer")
    first, second = convert(model, tmp_path / "first.c"), convert(model, tmp_path / "2nd-net.c")
    (tmp_path / "user.cpp").write_text(
        '#include "first.h"\n#include "2nd-net.h"\n#include <cstdio>\n'
        "alignas(64) static char work[FIRST_WORKSPACE_BYTES];\n"
        "static FIRST_INPUT_0_TYPE x[FIRST_INPUT_0_ELEMENTS], y[MODEL_2ND_NET_OUTPUT_0_ELEMENTS];\n"
        "int main() {\n"
        "    std::fputs(FIRST_INPUT_0_NAME, stdout);\n"
        "    return first_run(x, y, work) + model_2nd_net_run(x, y, work);\n"
        "}\n"
    )
    call(*NATIVE, "-c", first, folder=tmp_path)
    call(
        "g++", "-std=c++20", *WARNINGS, "first.o", second, "user.cpp", "-o", "user", folder=tmp_path
    )
    assert call(tmp_path / "user") == name


def test_main_checks_the_outputs_and_reads_the_weights_file(tmp_path):
    model, _ = small_model(tmp_path / "m.onnx")
    source = convert(model, tmp_path / "m.c", "--with-main", "--weights-file")
    weights = np.fromfile(tmp_path / "m.bin", np.float32)
    assert weights.nbytes == int(macros(source)["WEIGHTS_BYTES"])
    call(*NATIVE, source, "-lm", "-o", tmp_path / "m")
    assert "passed" in call("./m", folder=tmp_path)
    (weights * 1.01).tofile(tmp_path / "m.bin")
    assert "WRONG" in call("./m", folder=tmp_path, status=1)
    (tmp_path / "m.bin").unlink()
    assert "missing" in call("./m", folder=tmp_path, status=1)


def test_main_runs_on_a_cortex_m(tmp_path):
    source = convert_case("mlperf-kws-int8", tmp_path, "--with-main")
    platform = PLATFORMS["cortex-m4"]
    call(*platform.compiler, *WARNINGS, source, "-lm", "-o", tmp_path / "m")
    assert "passed" in call(*platform.launcher, tmp_path / "m")


def test_elementwise_chains_reshapes_and_concatenations_share_memory(tmp_path):
    graph = OnnxGraph()
    x = graph.input(16, 64)
    joined = graph.Concat(graph.Exp(x), graph.Tanh(x), axis=0)
    y = graph.Sigmoid(graph.Reshape(joined, [8, 256]))
    assert workspace_of(graph, tmp_path, graph.ReduceSum(y, [1])) == 2 * 16 * 64 * 4


def test_winograd_can_be_turned_off(tmp_path):
    graph = OnnxGraph()
    y = graph.Conv(graph.input(1, 64, 24, 24), graph.weight(64, 64, 3, 3))
    model = graph.save(tmp_path / "m.onnx", y)
    assert "nn_winograd" in convert(model, tmp_path / "m.c").read_text()
    assert "nn_winograd" not in convert(model, tmp_path / "m.c", "--no-winograd").read_text()


def test_an_index_out_of_range_is_reported(tmp_path):
    graph = OnnxGraph()
    y = graph.Gather(graph.weight(5, 3), graph.input(value=np.array([0, 1])))
    model = graph.save(tmp_path / "m.onnx", y)
    compiled = CompiledModel(convert(model, tmp_path / "m.c"), "sanitized")
    assert_close(compiled({"x": np.array([4, -5])}), run_onnx(model, {"x": np.array([4, -5])}))
    compiled({"x": np.array([0, 5])}, status=1)


def test_a_free_size_names_the_flag(tmp_path):
    graph = OnnxGraph()
    y = graph.Relu(graph.input(2, "length", value=np.ones((2, 3), np.float32)))
    model = graph.save(tmp_path / "m.onnx", y)
    assert "--shape" in refusal(model, tmp_path / "m.c")
    convert(model, tmp_path / "m.c", "--shape", "2,3")


def test_a_free_batch_becomes_one(tmp_path):
    graph = OnnxGraph()
    y = graph.Relu(graph.input("batch", 3, value=np.ones((2, 3), np.float32)))
    said = report("convert", graph.save(tmp_path / "m.onnx", y), "-o", tmp_path / "m.c")
    assert macros(tmp_path / "m.c")["INPUT_0_SHAPE"] == "{1, 3}"
    assert "batch is 1" in said["notices"][0]


def test_a_size_that_depends_on_the_data_names_the_flag(tmp_path):
    graph = OnnxGraph()
    model = graph.save(tmp_path / "m.onnx", graph.NonZero(graph.Relu(graph.input(4, 3))))
    assert "--output" in refusal(model, tmp_path / "m.c")


def test_doubles_keep_their_digits(tmp_path):
    graph = OnnxGraph()
    x = graph.input(value=1 + np.linspace(0, 1e-9, 14).reshape(7, 2))
    model = graph.save(tmp_path / "m.onnx", graph.Log(x))
    got = run_c(convert(model, tmp_path / "m.c"), graph.feeds)
    assert_close(got, run_onnx(model, graph.feeds), 1e-9)


def test_known_sizes_raise_no_warning_under_full_optimisation(tmp_path):
    graph = OnnxGraph()
    y = graph.LayerNormalization(graph.input(3, 528), graph.weight(528))
    source = convert(graph.save(tmp_path / "m.onnx", y), tmp_path / "m.c")
    got = run_c(source, graph.feeds, "native")
    assert_close(got, run_onnx(tmp_path / "m.onnx", graph.feeds))
