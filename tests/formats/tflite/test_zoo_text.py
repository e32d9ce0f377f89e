"""MiniLM with its published weights on the GPU accelerator."""

import pytest
import transformers

from support.text_on_gpu import assert_runs_on_gpu

pytestmark = pytest.mark.zoo


def test_minilm(tmp_path, capfd):
    assert_runs_on_gpu(
        transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"),
        tmp_path,
        capfd,
    )
