"""HDF5 files that libhdf5 writes, with settings beyond those of h5py.File.

python -m support.hdf5_files      writes the fuzzer's seeds again
"""

import ctypes
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5f, h5g, h5p, h5s, h5t

from support.bundles import INPUTS

FORMATS = {
    "earliest": h5f.LIBVER_EARLIEST,
    "v108": h5f.LIBVER_V18,
    "v110": h5f.LIBVER_V110,
    "latest": h5f.LIBVER_LATEST,
}
ORDERED = h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED
ALL_SHAREABLE = sum(1 << message for message in (1, 3, 5, 11, 12))


def call(function: str, properties: h5p.PropID, *numbers: int) -> None:
    """A function of h5py's libhdf5 that h5py doesn't wrap."""
    library = ctypes.CDLL(h5p.__file__)
    assert getattr(library, function)(ctypes.c_int64(properties.id), *numbers) >= 0


def create(
    path: Path,
    libver: str = "earliest",
    *,
    track_order: bool = False,
    user_block: int = 0,
    sizes: tuple[int, int] = (8, 8),
    shares: bool = False,
    small_nodes: bool = False,
    paged: bool = False,
) -> h5py.File:
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(FORMATS[libver], h5f.LIBVER_LATEST)
    access.set_meta_block_size(0)
    call("H5Pset_small_data_block_size", access, 0)
    creation.set_obj_track_times(False)
    creation.set_userblock(user_block)
    creation.set_sizes(*sizes)
    if track_order:
        creation.set_link_creation_order(ORDERED)
        creation.set_attr_creation_order(ORDERED)
    if shares:
        call("H5Pset_shared_mesg_nindexes", creation, 2)
        call("H5Pset_shared_mesg_index", creation, 0, ALL_SHAREABLE & 0xFF, 1)
        call("H5Pset_shared_mesg_index", creation, 1, ALL_SHAREABLE & ~0xFF, 1)
    if small_nodes:  # which takes version 1 of the superblock
        call("H5Pset_istore_k", creation, 2)
        call("H5Pset_sym_k", creation, 2, 1)
    if paged:
        creation.set_file_space_strategy(h5f.FSPACE_STRATEGY_PAGE, False, 1)
        creation.set_file_space_page_size(512)
    return h5py.File(h5f.create(bytes(path), h5f.ACC_TRUNC, creation, access))


def storage(*, compact: bool = False, early: bool = False) -> h5p.PropDCID:
    properties = h5p.create(h5p.DATASET_CREATE)
    if compact:
        properties.set_layout(h5d.COMPACT)
    if early:  # which, with chunks but no filters, needs no index
        properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    return properties


def add_with_plain_edges(group: h5py.Group, name: str, data: np.ndarray) -> None:
    properties = storage()
    properties.set_chunk((3,) * data.ndim)
    properties.set_deflate(1)
    call("H5Pset_chunk_opts", properties, 2)
    kind, space = h5t.py_create(data.dtype), h5s.create_simple(data.shape)
    h5py.Dataset(h5d.create(group.id, name.encode(), kind, space, properties))[...] = data


def add_with_fewer_bits(group: h5py.Group, name: str, data: np.ndarray) -> None:
    """Through the N-bit filter: float32 loses 7 bits of its mantissa, an integer 3 high bits."""
    kind = h5t.py_create(data.dtype).copy()
    if data.dtype.kind == "f":
        kind.set_fields(31, 23, 8, 7, 16)
        kind.set_offset(7)
        kind.set_precision(25)
        kind.set_size(4)
    else:
        kind.set_precision(8 * data.itemsize - 3)
    properties = storage()
    properties.set_chunk(data.shape)
    call("H5Pset_nbit", properties)
    dataset = h5d.create(group.id, name.encode(), kind, h5s.create_simple(data.shape), properties)
    dataset.write(h5s.ALL, h5s.ALL, data)


def add_packed_group(group: h5py.Group, name: str) -> h5py.Group:
    """A group whose heap of links is deflated."""
    properties = h5p.create(h5p.GROUP_CREATE)
    properties.set_link_creation_order(ORDERED)
    call("H5Pset_deflate", properties, 6)
    return h5py.Group(h5g.create(group.id, name.encode(), gcpl=properties))


NUMBERS = (np.arange(35, dtype="f4") // 3).reshape(5, 7)


def plain_seed(file: h5py.File) -> None:
    file.attrs["fixed"] = np.array(["a", "bc"], "S")
    file["type"] = np.dtype(">i2")
    group = file.create_group("a\\b")
    group["plain"] = NUMBERS[0]
    group.create_dataset("swapped", data=NUMBERS[1], dtype=file["type"])
    group.create_dataset("compact", data=NUMBERS[2], dcpl=storage(compact=True))
    group.create_dataset("filled", (3,), "f8", fillvalue=2)
    group["opaque"] = np.zeros(2, "V2")
    group["opaque"].attrs["dtype"] = "bfloat16"
    file["again"] = group
    file["soft"] = h5py.SoftLink("/type")


def dense_seed(file: h5py.File) -> None:
    file["target"] = 1
    for i in range(50):
        file[f"link {i}"] = file["target"]
    for i in range(9):
        file.attrs[f"name {i}"] = np.bytes_("x" * (4200 if i == 0 else 60))


def packed_group_seed(file: h5py.File) -> None:
    group = add_packed_group(file, "packed")
    for i in range(24):
        group[f"link {i}" * (800 if i == 0 else 2)] = h5py.SoftLink("/")


def index_seed(file: h5py.File) -> None:
    for i, limits in enumerate([(5, 9), (5, None), (None, None)]):
        for packs in (False, True):
            settings = {"chunks": (2, 3), "maxshape": limits, "shuffle": packs, "fillvalue": 1}
            file.create_dataset(f"{i} {packs}", (5, 7), "u2", **settings)[1:] = NUMBERS[1:]
    file.create_dataset("implicit", data=NUMBERS, chunks=(2, 3), dcpl=storage(early=True))
    add_with_plain_edges(file, "edges", NUMBERS)


def paged_seed(file: h5py.File) -> None:
    file.create_dataset("fixed", (1030,), "u1", chunks=(1,))[1029] = 1
    file.create_dataset("growing", (140000,), "u1", chunks=(1,), maxshape=(None,))[-1] = 1


def filter_seed(file: h5py.File) -> None:
    steps = np.repeat(np.arange(20), 9).reshape(3, 60)
    for name, kind, settings in [
        ("deflate", "f4", {"compression": "gzip", "shuffle": True, "fletcher32": True}),
        ("lzf", "f2", {"compression": "lzf"}),
        ("szip", "f4", {"compression": "szip"}),
        ("szip plain", ">i2", {"compression": "szip", "compression_opts": ("ec", 8)}),
        ("scaled", "f4", {"scaleoffset": 2}),
        ("offset", "i8", {"scaleoffset": 0}),
    ]:
        file.create_dataset(name, data=steps.astype(kind), chunks=steps.shape, **settings)
    add_with_fewer_bits(file, "bits", NUMBERS)


SEEDS = {
    "old": (plain_seed, {"small_nodes": True, "user_block": 512}),
    "new": (plain_seed, {"libver": "latest", "track_order": True}),
    "shared": (plain_seed, {"libver": "latest", "shares": True, "sizes": (4, 4)}),
    "dense": (dense_seed, {"libver": "latest"}),
    "packed-group": (packed_group_seed, {"libver": "latest"}),
    "old-indexes": (index_seed, {"small_nodes": True}),
    "new-indexes": (index_seed, {"libver": "latest"}),
    "pages": (paged_seed, {"libver": "latest", "sizes": (2, 8)}),
    "filters": (filter_seed, {"libver": "latest"}),
}


def write_seed(name: str, path: Path) -> Path:
    fill, settings = SEEDS[name]
    with create(path, **settings) as file:
        fill(file)
    return path


if __name__ == "__main__":
    (INPUTS / "hdf5").mkdir(exist_ok=True)
    for seed in SEEDS:
        write_seed(seed, INPUTS / "hdf5" / seed)
