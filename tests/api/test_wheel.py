"""The three ways of installing with pip, each used from outside the checkout."""

import os
import sys
import zipfile

import numpy as np
import pytest

from support.corpus import model_of, reference
from support.example_models import maxout
from support.measure import assert_close
from support.plugins import compile_plugin, output_of
from support.program import ROOT
from support.runtimes import run_onnx, run_tflite

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
# Stands before the compiler, and takes the object that `make` has built with the same flags.
REUSE = f"""#!/bin/sh
case "$*" in *NNFERRY_IN_WHEEL*) exec "$@" ;; esac
for word; do
    [ "$last" = -o ] && [ -f "{ROOT}/build/$word" ] && exec cp "{ROOT}/build/$word" "$word"
    last=$word
done
exec "$@"
"""
SCRIPT = """import sys, nnferry
assert nnferry.__file__.startswith(sys.prefix)
nnferry.convert(sys.argv[1], sys.argv[2], plugins=sys.argv[3:])"""


class Environment:
    """A virtual one, whose commands run in a folder of its own."""

    def __init__(self, folder):
        self.folder, self.launcher = folder, folder / "reuse"
        self.launcher.write_text(REUSE)
        self.launcher.chmod(0o755)
        output_of(sys.executable, "-m", "venv", "--without-pip", folder / "venv")

    def run(self, program, *words, **variables):
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("NNFERRY", "PYTHON"))}
        path = self.folder / "venv" / "bin" / program
        return output_of(path, *words, cwd=self.folder, env=plain | variables)

    def pip(self, *words, cwd=None):
        command = [sys.executable, "-m", "pip", "--python", self.folder / "venv/bin/python"]
        variables = {"CMAKE_C_COMPILER_LAUNCHER": str(self.launcher)}
        output_of(*command, *words, cwd=cwd or self.folder, env=os.environ | variables)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("pip"))


@pytest.fixture(scope="module")
def wheel(environment):
    environment.pip("wheel", "--no-deps", ROOT)
    return next(environment.folder.glob("nnferry-*-py3-none-*.whl"))


def convert_both_ways(environment, model, ending, *plugins):
    first, second = (environment.folder / f"{name}{ending}" for name in ("command", "package"))
    environment.run("nnferry", "convert", model, "-o", first, *(f"--plugin={p}" for p in plugins))
    environment.run("python", "-c", SCRIPT, model, second, *plugins)
    assert first.read_bytes() == second.read_bytes()
    return second


def check_digits(environment):
    x = {"image": np.random.default_rng(0).random((1, 1, 8, 8), np.float32)}
    result = convert_both_ways(environment, DIGITS, ".tflite")
    assert_close(run_tflite(result, x), list(run_onnx(DIGITS, x).values()))


def check_contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    for wanted in ("nnferry/py.typed", "man1/nnferry.1", "licenses/LICENSE", "zlib1g-dev.txt"):
        assert any(name.endswith(wanted) for name in names), wanted


def check_libraries(environment):
    """A wheel goes to systems that have none of our dependencies."""
    for file in ("bin/nnferry", "lib/*/site-packages/nnferry/libnnferry.so"):
        needed = output_of("readelf", "-d", *environment.folder.glob(f"venv/{file}"))
        assert "libz" not in needed


def check_plugin(environment):
    headers = environment.run("python", "-c", "import nnferry; print(nnferry.include_folder())")
    source = ROOT / "examples" / "plugin" / "layers.c"
    plugin = compile_plugin(source, environment.folder, headers.strip())
    model, x, y = maxout(environment.folder)
    assert_close(run_onnx(convert_both_ways(environment, model, ".onnx", plugin), {"x": x}), [y])


def check_keras(environment, case="keras/mnist-keras1-theano"):
    inputs, outputs = reference(case)
    result = convert_both_ways(environment, model_of(case), ".onnx")
    assert_close(run_onnx(result, inputs), list(outputs.values()))


def test_installing(environment, wheel):
    """One test, since each way starts from the dependencies that the first has installed."""
    check_contents(wheel)
    environment.pip("install", "--no-compile", wheel)
    for check in (check_digits, check_libraries, check_plugin, check_keras):
        check(environment)
    for source in (".", f"git+file://{ROOT}"):
        environment.pip("uninstall", "--yes", "nnferry")
        assert not list(environment.folder.glob("venv/**/*nnferry.*"))
        environment.pip("install", source, cwd=ROOT)
        check_digits(environment)
