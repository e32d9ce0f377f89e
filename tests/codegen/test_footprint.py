"""What generated code takes of a microcontroller, and the budgets that steer that."""

import hashlib
import re

import numpy as np
import pytest

from support import kernel_graphs
from support.generated_c import WARNINGS, call, macros, run_c
from support.integer_graphs import IntegerGraph, layers, mobile_network
from support.measure import assert_close
from support.onnx_models import OnnxGraph
from support.platforms import HERE, PLATFORMS
from support.program import convert, refusal, report
from support.runtimes import run_onnx, run_tflite

M4 = ("--cpu", "cortex-m4")
BLOCKS = [(8, 1), (8, 2), (8, 1), (16, 2), (16, 1)]


def network(folder, size=46):
    graph = IntegerGraph()
    return graph.save(folder / "m.tflite", *mobile_network(graph, size, BLOCKS)), graph.feeds


def footprint(model, *flags):
    return report("convert", model, "-o", model.with_suffix(".c"), *flags)["footprint"]


def assert_exact(model, inputs, platform="sanitized"):
    got = run_c(model.with_suffix(".c"), inputs, platform)
    for name, wanted in run_tflite(model, inputs, reference_kernels=True).items():
        np.testing.assert_array_equal(got[name], wanted)


def test_the_report_and_the_header_agree(tmp_path):
    model, _ = network(tmp_path)
    found, header = footprint(model, *M4), macros(tmp_path / "m.c")
    for part in ("weights", "workspace", "stack"):
        assert found[part] == int(header[f"{part.upper()}_BYTES"])
    assert max(layer["workspace"] for layer in found["layers"]) <= found["workspace"]
    assert 0.98 < sum(layer["weights"] for layer in found["layers"]) / found["weights"] <= 1
    assert report("inspect", model, *M4)["footprint"] == found


def test_an_expanded_tensor_is_never_whole(tmp_path):
    model, inputs = network(tmp_path)
    assert footprint(model, *M4)["workspace"] < 23 * 23 * 48
    assert_exact(model, inputs)


@pytest.mark.parametrize("size", [46, 61])
@pytest.mark.parametrize("flags", [M4, ()], ids=["m4", "any"])
def test_a_refusal_names_the_least_ram_which_then_does(size, flags, tmp_path):
    model, inputs = network(tmp_path, size)
    message = refusal(model, tmp_path / "m.c", *flags, "--ram", "1k")
    least = int(re.search(r"would do is --ram (\d+)", message)[1])
    assert "(Conv)" in message
    refusal(model, tmp_path / "m.c", *flags, "--ram", least - 1)
    usual, found = footprint(model, *flags), footprint(model, *flags, "--ram", least)
    assert found["workspace"] + found["stack"] <= least
    assert found["workspace"] <= usual["workspace"]
    assert_exact(model, inputs)


@pytest.mark.parametrize("seed", range(4))
def test_bands_are_right_under_any_padding(seed, tmp_path):
    graph, outputs = OnnxGraph(seed), []
    for _ in range(6):
        y, inputs = graph.input(1, 2, 31, 9), 2
        for channels in (40, 40, 3):
            window, _ = kernel_graphs.window(graph, 2)
            window |= {
                "pads": graph.random.integers(0, 5, 4).tolist(),
                "strides": [1 + seed % 2, 1],
            }
            weights = graph.weight(channels, inputs, *window["kernel_shape"])
            y, inputs = graph.Conv(y, weights, graph.weight(channels), **window), channels
        outputs.append(y)
    model = graph.save(tmp_path / "m.onnx", *outputs)
    source = convert(model, tmp_path / "m.c", *M4, "--no-verify")
    assert_close(run_c(source, graph.feeds, "quick"), run_onnx(model, graph.feeds))


def test_a_float_model_gives_up_speed_for_its_budgets(tmp_path):
    graph = OnnxGraph()
    y = graph.input(1, 3, 40, 24)
    for inputs in (3, 64, 64):
        y = graph.Relu(graph.Conv(y, graph.weight(64, inputs, 3, 3), pads=[1] * 4))
    model = graph.save(tmp_path / "m.onnx", graph.GlobalAveragePool(y))
    usual, found = footprint(model), footprint(model, "--flash", "310k", "--ram", "400 KiB")
    assert found["weights"] <= 310_000 < usual["weights"]
    assert found["workspace"] + found["stack"] <= 400 * 1024 < usual["workspace"]
    assert_close(run_c(tmp_path / "m.c", graph.feeds), run_onnx(model, graph.feeds))
    assert "would do is --flash 30" in refusal(model, tmp_path / "m.c", "--flash", "200k")
    assert "256KiB" in refusal(model, tmp_path / "m.c", "--flash", "much", status=2)


def test_the_interface_can_lie_in_the_workspace(tmp_path):
    model, inputs = network(tmp_path)
    apart = footprint(model, *M4)["workspace"] + inputs["x"].size
    assert footprint(model, *M4, "--io-in-workspace")["workspace"] <= apart
    (tmp_path / "user.c").write_text(
        '#include "m.h"\n#include <stdio.h>\n'
        "static _Alignas(M_WORKSPACE_ALIGNMENT) char work[M_WORKSPACE_BYTES];\n"
        "int main(void) {\n"
        '    FILE *file = fopen("data", "r+b");\n'
        "    if (!fread(work + M_INPUT_0_OFFSET, M_INPUT_0_ELEMENTS, 1, file) || m_run(work))\n"
        "        return 1;\n"
        "    rewind(file);\n"
        "    fwrite(work + M_OUTPUT_0_OFFSET, M_OUTPUT_0_ELEMENTS, 1, file);\n"
        "    fwrite(work + M_OUTPUT_1_OFFSET, M_OUTPUT_1_ELEMENTS, 1, file);\n"
        "    return fclose(file);\n"
        "}\n"
    )
    inputs["x"].tofile(tmp_path / "data")
    call(*PLATFORMS["sanitized"].compiler, *WARNINGS, "m.c", "user.c", folder=tmp_path)
    call("./a.out", folder=tmp_path)
    wanted = run_tflite(model, inputs, reference_kernels=True).values()
    assert (tmp_path / "data").read_bytes().startswith(b"".join(y.tobytes() for y in wanted))


def test_dead_channels_cost_nothing(tmp_path):
    def weights_with(dead):
        graph = IntegerGraph()
        y = graph.conv(graph.conv(graph.image(1, 5, 6, 32), 32, 96), 96, None, 3)
        model = graph.save(tmp_path / "m.tflite", graph.conv(y, 96, 32, dead=dead))
        found = footprint(model, *M4)["weights"]
        assert_exact(model, graph.feeds)
        return found

    assert weights_with(np.s_[..., np.arange(96) % 4 > 0]) < 0.3 * weights_with(None)


@pytest.mark.parametrize(
    ("platform", "kind"),
    [("avx512", "int8"), ("cortex-m0", "int8"), ("cortex-m55", "int8"), ("cortex-m55", "float")],
)
def test_the_stack_is_no_deeper_than_the_header_says(platform, kind, tmp_path):
    if kind == "int8":
        graph = IntegerGraph()
        model = graph.save(tmp_path / "m.tflite", *layers(graph))
    else:
        model = tmp_path / "m.onnx"
        kernel_graphs.build(model, kernel_graphs.products, kernel_graphs.recurrences)
    tools = PLATFORMS[platform if PLATFORMS[platform].compiler[0] != "clang" else "native"]
    source = convert(model, tmp_path / "m.c", "--cpu", tools.cpu, "--io-in-workspace")
    files = (source, HERE / "bare_metal" / "stack.c", "-lm", "-o", tmp_path / "m")
    call(*tools.compiler, "-O2", f"-I{tmp_path}", *files)
    used, stated = int(call(*tools.launcher, tmp_path / "m")), int(macros(source)["STACK_BYTES"])
    assert stated / 3 < used <= stated


def object_for_m0(model, *options):
    source = convert(model, model.with_suffix(".c"), "--cpu", "cortex-m0")
    compiler = ("arm-none-eabi-gcc", "-mcpu=cortex-m0", "-O2", *WARNINGS, *options)
    call(*compiler, "-c", source, "-o", model.with_suffix(".o"))
    return model.with_suffix(".o")


def test_an_integer_model_links_no_floats_and_goes_where_it_is_told(tmp_path):
    graph = IntegerGraph()
    model = graph.save(tmp_path / "m.tflite", *layers(graph))
    built = object_for_m0(model, '-DM_CODE_SECTION=".fast"', '-DM_WEIGHTS_SECTION=".far"')
    for name in re.findall(r"U (\S+)", call("arm-none-eabi-nm", built)):
        assert re.fullmatch(r"mem\w+|__aeabi_(u?idiv\w*|lmul|l[al]s[lr])", name)
    sizes = dict(re.findall(r"^(\.\S+) +(\d+)", call("arm-none-eabi-size", "-A", built), re.M))
    assert int(sizes[".far"]) >= int(macros(tmp_path / "m.c")["WEIGHTS_BYTES"])
    assert int(sizes[".text"]) == 0 < int(sizes[".fast"])


def test_the_header_names_its_source_and_fast_math_is_refused(tmp_path):
    model, _ = network(tmp_path)
    header = macros(convert(model, tmp_path / "m.c"))
    assert header["SOURCE_NAME"] == '"m.tflite"'
    assert header["SOURCE_SHA256"] == f'"{hashlib.sha256(model.read_bytes()).hexdigest()}"'
    call("gcc", "-E", tmp_path / "m.c")
    call("gcc", "-E", "-ffast-math", tmp_path / "m.c", status=1)
