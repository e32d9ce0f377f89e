"""What `make install` gives, and the examples built against it."""

import os
import re
import subprocess

import pytest

from support.example_models import filter_response_norm, maxout, soft_clip
from support.measure import assert_close
from support.plugins import STRICT, output_of
from support.program import ROOT
from support.runtimes import run_tflite

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged, and so not where it was told that it would be."""
    stage = tmp_path_factory.mktemp("stage")
    # `all` has been made, and other tests are running it.
    output_of("make", "-C", ROOT, "-o", "all", "install", f"DESTDIR={stage}", "PREFIX=/opt/nn")
    return stage / "opt" / "nn"


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.glob("lib*/**/libnnferry.a")).parent


def build_with_cmake(prefix, libraries, folder):
    output_of("cmake", "-S", EXAMPLES, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder, "-j1")


def build_with_pkg_config(prefix, libraries, folder):
    def flags(*words):
        environment = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
        return output_of("pkg-config", *words, "nnferry", env=environment).split()

    compiler, embed = ["cc", *STRICT, *flags("--cflags")], EXAMPLES / "embedding" / "embed.c"
    archives = [
        word.replace("-lnnferry", "-l:libnnferry.a") for word in flags("--static", "--libs")
    ]
    output_of(*compiler, embed, *flags("--libs"), f"-Wl,-rpath,{libraries}", "-o", folder / "embed")
    output_of(*compiler, embed, *archives, "-o", folder / "embed_static")
    output_of(
        *compiler, "-shared", "-fPIC", EXAMPLES / "plugin/layers.c", "-o", folder / "layers.so"
    )


@pytest.mark.parametrize("build", [build_with_cmake, build_with_pkg_config])
def test_examples(build, prefix, libraries, tmp_path):
    build(prefix, libraries, tmp_path)
    source, x, y = soft_clip(tmp_path)
    for name in ("embed", "embed_static"):
        result = tmp_path / f"{name}.tflite"
        assert "SoftClip nodes: 1" in output_of(tmp_path / name, source, result)
        assert_close(run_tflite(result, {"x": x}), [y])
        is_shared = "libnnferry.so.1]" in output_of("readelf", "-d", tmp_path / name)
        assert is_shared == (name == "embed")
    for source, x, y in (filter_response_norm(tmp_path), maxout(tmp_path)):
        result = source.with_suffix(".tflite")
        words = ["convert", source, "-o", result, "--plugin", "layers.so"]
        output_of(prefix / "bin" / "nnferry", *words, cwd=tmp_path)
        assert_close(run_tflite(result, {"x": x}), [y])


@pytest.mark.parametrize(("ending", "table"), [("so", "--dynamic"), ("a", "--extern-only")])
def test_libraries_export_the_header_and_nothing_else(ending, table, prefix, libraries):
    declared = re.findall(r"^NNF_API .*?(\w+)\(", (prefix / "include/nnferry.h").read_text(), re.M)
    listed = output_of("nm", table, "--defined-only", libraries / f"libnnferry.{ending}")
    exported = re.findall(r"^\w+ \w (\S+)$", listed, re.M)
    assert set(exported) == set(declared) - {"nnf_plugin_init"}
    assert all(name.startswith("nnf_") for name in exported)


def test_the_header_suits_cpp(prefix):
    output_of("c++", "-Wall", "-Werror", "-fsyntax-only", "-xc++", prefix / "include/nnferry.h")


def flags_in(text):
    return set(re.findall(r"(?:^|\s)(--[a-z][\w-]*)", text))


@pytest.fixture(scope="module")
def convert_flags(prefix):
    listed = output_of(prefix / "bin" / "nnferry", "convert", "--help")
    return set(re.findall(r"^  (--\S+)", listed, re.M))


def test_man_page(prefix, convert_flags):
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/nnferry.1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    assert flags_in(done.stdout) >= convert_flags | {"--layers", "--opset"}


def complete_in_bash(prefix, line):
    words = line.split(" ")
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
    script += '_nnferry nnferry "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    return output_of(
        "bash", "-c", script, prefix / "share/bash-completion/completions/nnferry", *words
    )


def complete_in_fish(prefix, line):
    script = prefix / "share/fish/vendor_completions.d/nnferry.fish"
    command = f"source {script}; complete -C '{line}' | cut -f1"
    return output_of(
        "fish", "--no-config", "-c", command, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"}
    )


def complete_in_zsh(prefix, line):
    """Types the line and a tab into a shell on a terminal, which prints what it is offered."""
    setup = f"""fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -uD
        compadd() {{
            local -a found
            ((${{@[(I)-[OAD]]}})) || {{ builtin compadd -O found "$@"; print -l '' FOUND:$^found }}
            builtin compadd "$@"
        }}
        comppostfuncs=(exit)"""
    script = """zmodload zsh/zpty; zpty shell zsh -f; zpty -w shell 'eval $SETUP'
        zpty -w -n shell "$1"$'\\t'; zpty -r shell"""
    environment = os.environ | {"SETUP": setup, "TERM": "vt100"}
    said = output_of("zsh", "-fc", script, "zsh", line, env=environment, timeout=120)
    return " ".join(re.findall(r"FOUND:(\S+)", said))


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completion(complete, prefix, convert_flags):
    def offered(line):
        return set(complete(prefix, f"nnferry {line}").split())

    assert offered("conv") == {"convert"}
    assert offered("convert m.onnx --") == convert_flags | {"--help"}
    assert offered("convert m.onnx --to t") == {"tflite", "tensorflow"}
    assert offered("convert m.onnx --io-layout n") == {"nhwc", "nchw"}
