"""Calibration data that comes batch by batch, as from a DataLoader or a generator."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnferry._flags import Arrays, as_array, is_path
from nnferry._results import TensorType, UsageError

# A batch is an array, or one for each input, in order or by name. What follows those, such as the
# labels, is passed over.
Batches = Iterable[Any] | Callable[[], Iterable[Any]]

# A data set may be endless, and more than this improves no range.
MOST_SAMPLES, MOST_BYTES = 10_000, 1 << 30


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def may_be_batches(data: object) -> bool:
    """Whether it may be something else than all samples at once."""
    if isinstance(data, list | tuple):
        return len(data) > 1 or not all(map(is_array, data))
    return not (data is None or is_path(data) or is_array(data) or isinstance(data, Mapping))


def check_shapes(shapes: set[tuple[int, ...]], tensor: TensorType) -> None:
    if len(shapes) > 1:
        raise UsageError(
            f"the samples for '{tensor.name}' differ in shape, as {shapes.pop()} and "
            f"{shapes.pop()} do; pad or resize them to one"
        )


def stacked(samples: Sequence[Any], tensor: TensorType) -> NDArray[Any]:
    check_shapes({tuple(sample.shape) for sample in samples}, tensor)
    return as_array(samples[0]) if len(samples) == 1 else np.stack(list(map(as_array, samples)))


def columns_of(batch: Any, inputs: Sequence[TensorType]) -> list[Any]:
    """One item for each input."""
    if isinstance(batch, Mapping):
        if missing := [tensor.name for tensor in inputs if tensor.name not in batch]:
            raise UsageError(f"a batch lacks the input '{missing[0]}'; it has {list(batch)}")
        return [batch[tensor.name] for tensor in inputs]
    if not isinstance(batch, list | tuple) or not batch or np.isscalar(batch[0]):
        batch = [batch]
    elif isinstance(batch[0], Mapping) or (
        isinstance(batch[0], list | tuple) and all(map(is_array, batch[0]))
    ):
        if len(inputs) == 1 and not isinstance(batch[0], Mapping):
            return [stacked(batch[0], inputs[0])]  # as a detector's loader lists its images
        return columns_of(batch[0], inputs)  # as in (inputs, labels)
    if len(batch) < len(inputs):
        raise UsageError(f"the model has {len(inputs)} inputs, but a batch has {len(batch)} arrays")
    return list(batch[: len(inputs)])


def samples_of(
    batches: Iterable[Any], inputs: Sequence[TensorType]
) -> Iterator[list[NDArray[Any]]]:
    """Each batch's arrays, with the samples along their first axis."""
    count = size = 0
    for batch in batches:
        arrays = [
            array[None] if array.ndim < max(len(tensor.shape), 1) else array
            for array, tensor in zip(map(as_array, columns_of(batch, inputs)), inputs, strict=True)
        ]
        yield [array.copy() for array in arrays]  # a loader may use its memory again
        count, size = count + len(arrays[0]), size + sum(array.nbytes for array in arrays)
        if count >= MOST_SAMPLES or size >= MOST_BYTES:
            return


def gathered(data: Any, inputs: Sequence[TensorType]) -> Any:
    """All samples at once, as the library takes them."""
    if isinstance(data, list | tuple) and (
        (len(data) == len(inputs) and all(map(is_array, data))) or all(map(np.isscalar, data))
    ):
        return data
    if not isinstance(data, Iterable):
        data = data() if callable(data) else map(data.__getitem__, range(len(data)))
    batches = list(samples_of(data, inputs))
    if not batches:
        raise UsageError("calibrate gave no batches; a generator can be used only once")
    joined: Arrays = {}
    for tensor, arrays in zip(inputs, zip(*batches, strict=True), strict=True):
        check_shapes({array.shape[1:] for array in arrays}, tensor)
        joined[tensor.name] = np.concatenate(arrays)
    return joined
