import pytest

from support.stablehlo_files import STORED, unpack


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return unpack(STORED, tmp_path_factory.mktemp("stablehlo"))
