"""Darknet networks with seeded weights, from sections written as "type key=value ..."."""

from pathlib import Path

import numpy as np

HEADER = np.array([0, 2, 5, 1000, 0], np.int32).tobytes()


def conv(filters: int, size: int = 1, activation: str = "linear", more: str = "") -> str:
    return f"convolutional filters={filters} size={size} activation={activation} {more}"


def tensors_of(sections: list[str], channels: int) -> list[np.ndarray]:
    """In file order. The key `inputs` of a connected layer is for this function alone."""
    random = np.random.default_rng(len(sections))
    tensors, widths = [], []

    def statistics(count: int) -> list[np.ndarray]:
        return [random.uniform(low, high, count) for low, high in ((0.5, 1.5), (-1, 1), (0.5, 2))]

    for section in sections:
        kind, *pairs = section.split()
        keys = dict(pair.split("=") for pair in pairs)
        groups, size = int(keys.get("groups", 1)), int(keys.get("size", 1))
        if kind in ("convolutional", "connected"):
            shape = [int(keys.get("filters") or keys["output"])]
            shape += [int(keys["inputs"])] if "inputs" in keys else [channels // groups, size, size]
            channels = shape[0]
            kernel = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            norm = statistics(channels) if "batch_normalize" in keys else []
            tensors.append(random.uniform(-0.5, 0.5, channels))
            tensors += [*norm, kernel] if kind == "convolutional" else [kernel, *norm]
        elif kind == "batchnorm":
            tensors += [random.uniform(-0.5, 0.5, channels), *statistics(channels)]
        elif kind.startswith("implicit"):
            channels = int(keys["filters"])
            tensors.append(random.uniform(0.5, 1.5, (channels, 1, 1)))
        elif kind == "route":
            channels = sum(widths[int(index)] for index in keys["layers"].split(",")) // groups
        elif kind == "scale_channels":
            channels = widths[int(keys["from"])]
        elif kind.startswith("reorg"):
            channels *= int(keys["stride"]) ** 2
        widths.append(channels)
    return [tensor.astype(np.float32) for tensor in tensors]


def write_darknet(
    path: Path, sections: list[str], shape: tuple[int, ...] = (1, 4, 12, 20), header: bytes = HEADER
) -> dict[str, np.ndarray]:
    """Write the .cfg and the .weights beside it, and return an input."""
    lines = []
    for section in [f"net channels={shape[1]} height={shape[2]} width={shape[3]}", *sections]:
        kind, *pairs = section.split()
        lines += [f"[{kind}]", *(pair for pair in pairs if not pair.startswith("inputs="))]
    path.write_text("\n".join(lines) + "\n")
    numbers = b"".join(tensor.tobytes() for tensor in tensors_of(sections, shape[1]))
    path.with_suffix(".weights").write_bytes(header + numbers)
    return {"data": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
