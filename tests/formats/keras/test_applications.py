"""A sample of keras.applications. test_zoo.py has every family, at full size."""

import pytest

from support.keras_applications import check_application

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("name", ["MobileNetV3Small", "EfficientNetB0"])
def test_converts(name, tmp_path):
    check_application(name, tmp_path, size=64)
