"""Each layer as nnferry reads it and as it writes it again, both against ncnn."""

import pytest

from support.expected import assert_listed
from support.measure import assert_close
from support.ncnn_layer_cases import CASES, INT8_CASES
from support.ncnn_runtime import run_like
from support.program import nnferry, run_nnferry
from support.routes import assert_routes, operators_of


def title(net):
    kind, *words = net.lines[-1].split()
    return " ".join([kind, *(word for word in words if "=" in word)])[:60].strip()


@pytest.mark.parametrize("net", CASES, ids=title)
def test_layer(net, tmp_path):
    source, result = net.save(tmp_path / "m.param"), tmp_path / "again.param"
    wanted = net.wanted(source)
    assert_close(run_nnferry(source, net.feeds(), *net.flags()), wanted)
    status = nnferry("convert", source, "-o", result, *net.flags(), status=None).returncode
    assert_listed("layers-ncnn", [title(net)], [title(net)] * (status == 1))
    if status != 1:
        assert_close(run_like(result, net.feeds(), wanted), wanted)


@pytest.mark.parametrize("net", INT8_CASES, ids=title)
def test_int8(net, tmp_path):
    source = net.save(tmp_path / "m.param")
    assert_routes(source, net.feeds(), net.wanted(source), *net.flags())


def test_every_layer_has_a_case():
    types = {line.split()[0] for net in CASES for line in net.lines}
    assert operators_of("ncnn") == types - {"Input"}
