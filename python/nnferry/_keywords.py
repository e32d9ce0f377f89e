"""The keywords of the public functions, with their types.

Each is a flag with underscores for dashes. `nnferry COMMAND --help` says what it means. None and
False leave a flag out.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from numpy.typing import ArrayLike

from nnferry._batches import Batches
from nnferry._flags import Data, FilePath

Function = TypeVar("Function", bound=Callable[..., Any])
Names = str | Sequence[str]
Sizes = Sequence[int | str]  # a string names a free size
PerChannel = ArrayLike


class ReadingKeywords(TypedDict, total=False):
    """For every command that reads a model."""

    from_: str | None
    weights: FilePath | None
    shape: Mapping[str, Sizes] | Sizes | None
    inputs: Names | None
    outputs: Names | None
    set: Mapping[str, ArrayLike] | Names | None
    state: Literal["keep", "explicit", "reset"] | None
    define: Mapping[str, FilePath] | Names | None
    carry: Mapping[str, str] | Names | None
    max_detections: int | None
    plugins: FilePath | Sequence[FilePath] | None
    threads: int | None
    progress: Callable[[str, float], object] | None

    # The settings of single formats.
    signature: str | None
    dtype: Mapping[str, str] | Names | None
    module: str | None
    info: FilePath | None
    custom_ops: FilePath | None
    tags: str | None
    keras_backend: Literal["tensorflow", "theano"] | None
    random_weights: bool | None
    bn_epsilon: float | None
    context: int | None
    prefill: int | None


class ImageKeywords(ReadingKeywords, total=False):
    mean: PerChannel | None
    std: PerChannel | None
    bgr: bool | None


class RunKeywords(ImageKeywords, total=False):
    repeat: int | None
    stream: bool | None
    layers: bool | None


class VerifyKeywords(ImageKeywords, total=False):
    image: Names | None
    expect: Data | None
    tolerance: float | None
    layers: bool | None


class ViewKeywords(ReadingKeywords, total=False):
    data: Data | None
    tolerance: float | None


class FittingKeywords(ReadingKeywords, total=False):
    profile: Literal["gpu", "micro", "ethos-u"] | None
    narrow: bool | None
    cpu: str | None
    ram: int | str | None
    flash: int | str | None


class InspectKeywords(FittingKeywords, total=False):
    layers: bool | None


class ConvertKeywords(FittingKeywords, ImageKeywords, total=False):
    to: str | None
    io_layout: Literal["keep", "nhwc", "nchw"] | None
    noise: Literal["keep", "input"] | None
    dequantize: bool | None
    data: Data | None
    tolerance: float | None
    no_verify: bool | None
    dump_passes: FilePath | None

    image: Names | None
    image_scale: float | None
    image_bias: PerChannel | None
    image_bgr: bool | None
    labels: FilePath | Sequence[str] | None
    rename: Mapping[str, str] | Names | None
    retype: Mapping[str, str] | Names | None

    quantize: Literal["fp16", "int8-weights", "int4-weights", "int8", "int16"] | None
    calibrate: Data | Batches | None
    io_type: Literal["float", "int8", "uint8"] | None
    keep_float: Names | None
    min_snr: float | None
    ranges: Literal["best", "min-max", "percentile", "least-squares"] | None
    block_size: int | None
    no_equalize: bool | None
    no_bias_correction: bool | None

    # The settings of single formats.
    opset: int | None
    external_data: bool | None
    weights_file: bool | None
    with_main: bool | None
    no_winograd: bool | None
    io_in_workspace: bool | None
    round_as: Literal["litert", "micro"] | None


def showing(keywords: type) -> Callable[[Function], Function]:
    """Puts the keywords into a function's signature, for help() and for completion in a shell."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        for name in keywords.__annotations__:
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None))
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate
