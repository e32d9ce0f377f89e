"""Every row of the Keras reader, against Keras 3 and tf-keras themselves."""

import json
import zipfile

import pytest

from support import keras_layer_cases as layers
from support import keras_operator_cases as operators
from support.keras_models import PACKAGES, built, rows_used
from support.program import report

pytestmark = pytest.mark.frameworks

MODELS = [(describe, package) for describe in layers.FOR_BOTH for package in PACKAGES]
MODELS += [
    (layers.spectrograms, "keras"),
    (layers.application_layers, "keras"),
    (operators.keras_arithmetic, "keras"),
    (operators.keras_arrays, "keras"),
    (operators.tensorflow_arithmetic, "tf_keras"),
    (operators.tensorflow_arrays, "tf_keras"),
]
every_model = pytest.mark.parametrize(
    ("describe", "package"), MODELS, ids=[f"{f.__name__}-{package}" for f, package in MODELS]
)
# In test_files.py, since they need a GPU to run; and in test_quantized.py.
TESTED_APART = {"CuDNNGRU", "CuDNNLSTM", "QuantizeLayer"}


@pytest.mark.parametrize(
    ("describe", "package", "ending"),
    [
        pytest.param(describe, package, ending, id=f"{describe.__name__}-{package}{ending}")
        for describe, package in MODELS
        for ending in (".keras", ".h5")
        # Keras 3 can't save these layers as .h5.
        if (describe, package, ending) != (layers.training_aids, "keras", ".h5")
    ],
)
def test_run(describe, package, ending):
    model = built(describe, package)
    results = model.check_run(model.saved(ending))
    if package == "tf_keras":
        assert list(results) == model.model.output_names


@every_model
@pytest.mark.parametrize("target", ["tflite", "onnx"])
def test_convert(describe, package, target, tmp_path):
    """Keras 3's models keep their free batch, and those of tf-keras get a fixed one."""
    model = built(describe, package)
    flags = model.shape_flags if package == "tf_keras" else []
    model.check_conversion(model.saved(".keras"), tmp_path / f"m.{target}", *flags)


def test_every_row_is_reached():
    used = set()
    for describe, package in MODELS:
        with zipfile.ZipFile(built(describe, package).saved(".keras")) as archive:
            used |= rows_used(json.loads(archive.read("config.json")))
    rows = set(report("ops", "--from", "keras")["readers"]["keras"])
    assert len(rows) > 300
    assert rows - used == TESTED_APART
