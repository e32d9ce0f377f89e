import subprocess

import pytest

from support.tools import built


@pytest.fixture
def transcode(tmp_path):
    """What we write after reading `data`; a ValueError carries our message."""

    def run(kind, data):
        (tmp_path / "in").write_bytes(data)
        command = [built("tool_transcode"), kind, tmp_path / "in", tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode == 1:
            raise ValueError(done.stderr)
        assert done.returncode == 0, done.stderr
        return (tmp_path / "out").read_bytes()

    return run
