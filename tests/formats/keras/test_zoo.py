"""Every family of keras.applications, from .keras to TFLite and ONNX."""

import pytest

from support.keras_applications import FAMILIES, check_application

pytestmark = pytest.mark.zoo


def test_no_family_is_left_out():
    import keras

    def family(name):
        return getattr(keras.applications, name).__module__

    members = [name for name in dir(keras.applications) if name[0].isupper()]
    assert {family(name) for name in members} == {family(name) for name in FAMILIES}


@pytest.mark.parametrize("name", FAMILIES)
def test_converts(name, tmp_path):
    check_application(name, tmp_path)
