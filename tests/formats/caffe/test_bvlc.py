"""The reader, the writer and the schema against BVLC Caffe itself."""

import subprocess

import pytest
from google.protobuf import descriptor_pool

from support.caffe_layer_cases import BVLC, COMMON, assert_every_route, save_and_run
from support.caffe_models import run_in, succeeded
from support.caffe_writer_cases import BVLC_ONLY, PLAIN, write_and_run
from support.environments import python_of
from support.measure import assert_close
from support.program import convert
from support.schema import assert_schema_matches

pytestmark = pytest.mark.frameworks

# Those that need integers or comparisons, or pad with something else than zero.
UNWRITABLE = ("ArgMax", "BatchReindex", "Embed", "Filter", "Threshold")


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return save_and_run(COMMON | BVLC, "caffe", tmp_path_factory.mktemp("layers"))


@pytest.mark.parametrize("name", BVLC)
def test_layer_matches_caffe(judged, name):
    path, result = judged[name]
    assert_every_route(BVLC[name], path, succeeded(result))


def test_caffe_runs_its_layers_as_they_are_written_back(judged, tmp_path):
    cases = {
        name: net
        for name, net in (COMMON | BVLC).items()
        if not name.startswith(UNWRITABLE)
        and "mask" not in net.outputs
        and "kernel_size: 1 stride: 2" not in net.layers
    }
    jobs = [
        (convert(judged[name][0], tmp_path / f"{name}.prototxt"), net.inputs, net.outputs)
        for name, net in cases.items()
    ]
    for name, result in zip(cases, run_in("caffe", jobs), strict=True):
        for output, wanted in judged[name][1].items():
            assert_close(succeeded(result)[output], wanted, name=name)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_and_run(PLAIN | BVLC_ONLY, "caffe", tmp_path_factory.mktemp("written"))


@pytest.mark.parametrize("name", PLAIN | BVLC_ONLY)
def test_caffe_runs_what_was_written_from_onnx(written, name):
    _, result, wanted = written[name]
    assert_close(succeeded(result), wanted)


def test_schema_matches_caffes_descriptors():
    script = (
        "import sys; from caffe.proto import caffe_pb2; "
        "sys.stdout.buffer.write(caffe_pb2.DESCRIPTOR.serialized_pb)"
    )
    done = subprocess.run([python_of("caffe"), "-c", script], capture_output=True, check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(done.stdout)
    later_or_forked = {
        "CaffeLayer": "swish_param clip_param shuffle_channel_param interp_param permute_param "
        "prior_box_param detection_output_param norm_param relu6_param roi_pooling_param "
        "upsample_param proposal_param mish_param engine",
        "CaffeNet": "engine mem_param",
        "CaffePooling": "round_mode ceil_mode",
        "CaffeDropout": "scale_train engine",
        "CaffeBatchNorm": "engine",
        "CaffeEltwise": "engine",
        "CaffeConvolution": "cudnn_math_override",
    }
    extra = [f"{name}.{field}" for name, text in later_or_forked.items() for field in text.split()]
    for ours, theirs in (
        ("CaffeNet", "NetParameter"),
        ("CaffeStored", "LayerParameter"),
        ("CaffeV1Stored", "V1LayerParameter"),
    ):
        descriptor = pool.FindMessageTypeByName(f"caffe.{theirs}")
        assert_schema_matches("formats/caffe/schema.h", ours, descriptor, extra)
