"""Models past the 2 GB that a FlatBuffer or a protobuf message can hold."""

import os
import pty
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from support.large_models import StreamedGraph, transformer
from support.measure import assert_close
from support.program import PROGRAM, nnferry
from support.runtimes import run_file

ROWS, WIDTH = 270_000, 1024
TARGETS = ["tflite", "onnx"]
IS_SANITIZED = b"__asan_init" in PROGRAM.read_bytes()  # its shadow memory counts as data


def convert_within(megabytes, source, result, *flags):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))

    nnferry("convert", source, "-o", result, *flags, preexec_fn=None if IS_SANITIZED else limit)
    return result


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Two sparse tables from which a few rows are looked up: the model, its inputs and outputs."""
    path = tmp_path_factory.mktemp("large") / "source.onnx"
    graph, rows = StreamedGraph(path), [0, 77, ROWS - 1]
    x, outputs = graph.input(value=np.int64(rows)), []
    wanted = list(graph.random.standard_normal((2, len(rows), WIDTH), np.float32))
    for values in wanted:
        name, offset = graph.stored(ROWS, WIDTH)
        for row, numbers in zip(rows, values, strict=True):
            graph.put(offset + row * numbers.nbytes, numbers)
        outputs.append(graph.Gather(name, x))
    yield graph.save(path, *outputs), graph.feeds, wanted
    graph.data.unlink()


@pytest.fixture
def folder(tmp_path):
    """Emptied afterwards, since pytest keeps its folders."""
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


@pytest.mark.parametrize("target", TARGETS)
def test_weights_stream_out_behind_the_graph(target, tables, folder):
    source, inputs, wanted = tables
    result = convert_within(64, source, folder / f"m.{target}", "--threads", 1)
    assert sum(path.stat().st_size for path in folder.iterdir()) > 2**31
    assert_close(run_file(result, inputs), wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_no_pass_copies_a_transformers_weights(target, folder):
    source = folder / "source.onnx"
    inputs = transformer(source, layers=2, width=1088)  # each matrix has over 4 MB
    result = convert_within(8, source, folder / f"m.{target}", "--no-verify")
    assert_close(run_file(result, inputs), run_file(source, inputs))


def has_file_in(process, folder):
    with suppress(FileNotFoundError):
        links = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(link.readlink().parent == folder for link in links)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("target", TARGETS)
def test_a_bar_is_drawn_and_a_signal_leaves_nothing(target, number, tables, folder):
    result = folder / f"m.{target}"
    result.write_text("an earlier result")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [PROGRAM, "convert", tables[0], "-o", result],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        while not has_file_in(process, folder):
            assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        time.sleep(1)  # after which a command shows its progress, however fast the machine is
        process.send_signal(signal.SIGCONT)
        shown = b""
        while not re.search(rb"writing +\[#* +\] +\d+%", shown):
            shown += os.read(screen, 1024)
        process.send_signal(number)
    os.close(screen)
    assert process.returncode == -number
    assert list(folder.iterdir()) == [result]
    assert result.read_text() == "an earlier result"
