"""Our reader of HDF5 against libhdf5, which writes each file and reads it too."""

import json
import os
import struct
import subprocess

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, reject, settings
from hypothesis import strategies as st

from support import hdf5_files
from support.hdf5_files import FORMATS, NUMBERS, SEEDS, create, storage, write_seed
from support.tools import built

pytestmark = pytest.mark.frameworks

LINK = "it is a link to another place, which is never followed"
UNWRITTEN = "its numbers were never written"
KINDS = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.h5"


def run(path, attributes=()):
    command = [built("tool_dump_hdf5"), path, *attributes]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def ours(path, attributes=()):
    done = run(path, attributes)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(path):
    done = run(path)
    assert done.returncode == 1, done.stderr
    return done.stderr


def problem_of(path, name="x"):
    return dict(ours(path)["members"])[name]["problem"]


def node(**fields):
    return {"attributes": {}, "members": [], **fields}


def theirs(item, names):
    """The tree that we should see. The names of all attributes are added to `names`."""
    result = node()
    for name, value in item.attrs.items():
        names.add(name)
        if h5py.check_string_dtype(item.attrs.get_id(name).dtype):
            strings = [] if isinstance(value, h5py.Empty) else np.ravel(value).tolist()
            decoded = [text if isinstance(text, str) else text.decode() for text in strings]
            result["attributes"][name] = decoded
    for name in item if isinstance(item, h5py.Group) else ():
        is_hard = isinstance(item.get(name, getlink=True), h5py.HardLink)
        member = theirs(item[name], names) if is_hard else node(problem=LINK)
        first, *inner = name.split("\\")
        for step in reversed(inner):
            member = node(members=[[step, member]], problem="it is not a dataset")
        result["members"].append([first, member])
    if not isinstance(item, h5py.Dataset):
        return result | {"problem": "it is not a dataset"}
    has_fill = item.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    if item.size and not item.id.get_storage_size() and not has_fill:
        return result | {"problem": UNWRITTEN}
    data = np.asarray(item[()])
    element = "bfloat16" if data.dtype.kind == "V" else data.dtype.name
    data = data.astype(data.dtype.newbyteorder("<"))
    return result | {"element": element, "shape": list(data.shape), "data": data.tobytes().hex()}


def assert_same(path):
    names = set()
    with h5py.File(path) as file:
        expected = theirs(file["/"], names)
    is_same = ours(path, names) == expected  # pytest would take minutes to show a difference
    assert is_same


def assume_libhdf5_reads(path):
    """With the scale-offset filter it writes some chunks that it then refuses."""
    with h5py.File(path) as file:
        try:
            file["x"][()]
        except OSError:
            if file["x"].scaleoffset is None:
                raise
            reject()


def examples(count):
    """HDF5_EXAMPLES=20 in the environment tries twenty times as many."""
    count *= int(os.environ.get("HDF5_EXAMPLES", 1))
    return settings(
        max_examples=count, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )


@st.composite
def containers(draw):
    paged = draw(st.sampled_from([False, False, True]))
    return {
        "libver": draw(st.sampled_from([*FORMATS, "earliest"])),
        "track_order": draw(st.booleans()),
        "user_block": draw(st.sampled_from([0, 512, 4096])),
        "sizes": draw(st.sampled_from([(8, 8), (4, 8), (4, 4), (8, 4)])),
        "shares": draw(st.booleans()),
        "small_nodes": draw(st.booleans()),
        "paged": paged,
    }


@st.composite
def arrays(draw, shape):
    """Noise, runs and slow slopes, since each takes other codes of the compressors."""
    kind = np.dtype(draw(st.sampled_from("<>")) + draw(st.sampled_from(KINDS)))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    count = int(np.prod(shape))
    numbers = [
        random.normal(size=count) * 40,
        random.integers(0, 100, count).repeat(50)[:count],
        np.cumsum(random.random(count) < 0.2) % 100,
        random.random(count) < 0.03,
    ][draw(st.integers(0, 3))]
    numbers = numbers if kind.kind == "f" else numbers.astype("i8")
    return numbers.astype(kind).reshape(shape)


@st.composite
def filters(draw, kind):
    chosen = {"shuffle": draw(st.booleans())}
    chosen["compression"] = draw(st.sampled_from([None, "gzip", "lzf", "szip"]))
    if chosen["compression"] == "szip":
        block = draw(st.sampled_from([2, 8, 10, 32]))
        chosen["compression_opts"] = (draw(st.sampled_from(["ec", "nn"])), block)
    # szip loses the last bytes of a chunk that scale-offset has left with a part of an element.
    elif kind.name != "float16" and draw(st.integers(0, 3)) == 0:
        return chosen | {"scaleoffset": draw(st.sampled_from([0, 3, 7, 8 * kind.itemsize]))}
    return chosen | {"fletcher32": draw(st.booleans())}


@examples(200)
@given(containers(), st.data())
def test_chunked_datasets(path, container, data):
    draw = data.draw
    shape = tuple(draw(st.lists(st.integers(1, 14), min_size=1, max_size=4)))
    array = draw(arrays(shape))
    limits = [draw(st.sampled_from([size, size, size + 7, None])) for size in shape]
    chunks = [
        draw(st.integers(size // 5 + 1, top or 20)) for size, top in zip(shape, limits, strict=True)
    ]
    if None in limits:  # libhdf5 can't read back a limit of infinity in fewer bytes
        container["sizes"] = (container["sizes"][0], 8)
    options = draw(st.just({}) | filters(array.dtype))
    assume(np.prod(chunks) >= options.get("compression_opts", (None, 0))[1])  # szip's block
    options |= {"chunks": tuple(chunks), "maxshape": tuple(limits)}
    options |= {"fillvalue": draw(st.sampled_from([None, 7]))}
    options |= {"dcpl": storage(early=draw(st.booleans()))}
    written = tuple(slice(draw(st.sampled_from([0, 0, size // 2, size])), None) for size in shape)
    with create(path, **container) as file:
        dataset = file.create_dataset("x", shape, array.dtype, **options)
        dataset[written] = array[written]
        if draw(st.booleans()):
            dataset.resize([draw(st.integers(0, top or 20)) for top in limits])
    assume_libhdf5_reads(path)
    assert_same(path)


@examples(100)
@given(st.data())
def test_filters_on_large_chunks(path, data):
    shape = data.draw(st.sampled_from([(9001,), (70, 130), (3, 5, 512), (2000, 3)]))
    array = data.draw(arrays(shape))
    with create(path) as file:
        file.create_dataset("x", data=array, chunks=shape, **data.draw(filters(array.dtype)))
    assume_libhdf5_reads(path)
    assert_same(path)


@examples(60)
@given(containers(), st.lists(st.integers(0, 5), max_size=5).flatmap(arrays), st.data())
def test_whole_datasets(path, container, array, data):
    with create(path, **container) as file:
        file["type"] = array.dtype
        for name in "xyz":
            kind = data.draw(st.sampled_from([array.dtype, file["type"]]))
            options = {"dcpl": storage(compact=data.draw(st.booleans()))}
            options["fillvalue"] = data.draw(st.sampled_from([None, 3]))
            options["track_times"] = data.draw(st.booleans())
            dataset = file.create_dataset(name, array.shape, kind, **options)
            if data.draw(st.booleans()):
                dataset[...] = array
    assert_same(path)


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
names = st.text("ab_:0é名 ", min_size=1, max_size=9)
attribute_values = st.one_of(
    texts,
    texts.map(lambda text: np.bytes_(text.encode())),
    st.lists(texts, max_size=5).map(lambda items: np.array(items, h5py.string_dtype())),
    st.lists(texts, max_size=5).map(lambda items: np.array([s.encode() for s in items], "S")),
    st.sampled_from([1.5, np.arange(3), h5py.Empty("S3"), np.full((2, 3), b"grid")]),
    st.sampled_from([300, 5000, 100_000]).map(lambda size: "v" * size),
    st.sampled_from([300, 5000, 60_000]).map(lambda size: np.bytes_("f" * size)),
)


@examples(50)
@given(containers(), st.data())
def test_groups_and_attributes(path, container, data):
    draw = data.draw
    with create(path, **container) as file:
        groups = [file["/"]]
        for name in draw(st.lists(names, max_size=4, unique=True)):
            parent = draw(st.sampled_from(groups))
            groups.append(parent.create_group(name, track_order=draw(st.booleans())))
        file["target"] = NUMBERS[0]
        file["text"] = h5py.string_dtype()
        file["target"].attrs.create("committed", ["one", "two"], dtype=file["text"])
        for group in groups:
            count = draw(st.sampled_from([0, 3, 9, 70]))
            for i in np.random.default_rng(count).permutation(count):
                group[f"link {i}"] = file["target"] if i % 4 else h5py.SoftLink("/target")
            for i in range(0, count, draw(st.sampled_from([2, 100]))):
                del group[f"link {i}"]
            for name, value in draw(st.dictionaries(names, attribute_values, max_size=12)).items():
                group.attrs[name] = value
    assert_same(path)


@pytest.mark.parametrize("name", SEEDS)
def test_seeds(path, name):
    assert_same(write_seed(name, path))


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_trees_and_heaps_of_several_levels(path, libver):
    with create(path, libver) as file:
        for i in range(3000):
            file[f"{i} {'long ' * 50}"] = h5py.SoftLink("/")
        for i in range(700):
            file.attrs[f"name {i}"] = str(i)
        for limits in [(70, 90), (None, 90), (70, None), (None, None)]:
            numbers = np.arange(70 * 90, dtype="u2").reshape(70, 90)
            file.create_dataset(str(limits), data=numbers, chunks=(1, 1), maxshape=limits)
        if libver == "latest":  # an extensible array has pages only this far out
            sparse = file.create_dataset("sparse", (150_000,), "u1", chunks=(1,), maxshape=(None,))
            sparse[::1499] = 9
    assert_same(path)


def test_huge_attributes(path):
    with create(path, "latest") as file:
        for i in range(10):
            file.attrs[str(i)] = np.full(20000, f"name {i}".encode())
    assert_same(path)


@pytest.mark.parametrize("kind", ["<f4", ">f4", "u1", ">u2", "u8"])
def test_fewer_bits(path, kind):
    with create(path) as file:
        hdf5_files.add_with_fewer_bits(file, "x", (NUMBERS * 1.7).astype(kind))
    with h5py.File(path) as file:
        expected = file["x"].astype(np.dtype(kind).newbyteorder("<"))[()]
    assert expected.any()
    assert dict(ours(path)["members"])["x"]["data"] == expected.tobytes().hex()


def test_user_block_that_was_added_later(path):
    path.write_bytes(bytes(1024) + write_seed("new", path).read_bytes())
    assert_same(path)


# What is refused.


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.zeros(2, "f4,i4"), "compound data"),
        (np.zeros(2, bool), "an enumeration"),
        (np.zeros(2, "V2"), "opaque data"),
        (np.zeros(2, np.longdouble), "floats of an unusual form"),
        (np.zeros((1,) * 11), "more than 10 axes"),
        (h5py.Empty("f4"), UNWRITTEN),
    ],
)
def test_unreadable_dataset_is_named(path, data, words):
    with create(path) as file:
        file["x"] = data
    assert words in problem_of(path)


def test_unknown_filter_matters_only_where_it_was_applied(path):
    with create(path) as file:
        for name, skipped in [("x", 0), ("y", 1)]:
            dataset = file.create_dataset(
                name, (4,), "u1", compression=32015, allow_unknown_filter=True
            )
            dataset.id.write_direct_chunk((0,), b"abcd", skipped)
    assert "HDF5 filter 32015" in problem_of(path)
    assert dict(ours(path)["members"])["y"]["data"] == b"abcd".hex()


def test_unpacking_is_limited(path):
    with create(path) as file:
        file.create_dataset("x", (1 << 33,), "f4", fillvalue=1, chunks=(16,))[0] = 2
    assert "over 100 times its size" in problem_of(path)


def test_groups_that_multiply(path):
    with create(path) as file:
        group = file.create_group("0")
        for level in range(1, 60):
            outer = file.create_group(str(level))
            outer["left"] = outer["right"] = group
            group = outer
    assert "refer to each other over and over" in refusal(path)


def test_header_that_continues_in_itself(path):
    with create(path) as file:
        file.attrs["name"] = np.bytes_("value")
    data = bytearray(path.read_bytes())
    message = data.index(struct.pack("<HHI", 16, 16, 0))
    struct.pack_into("<QQ", data, message + 8, message, 24)
    path.write_bytes(data)
    assert "refer to each other over and over" in refusal(path)


@pytest.mark.parametrize(
    ("seed", "signature", "offset"),
    [
        ("new", b"\x89HDF", 11),
        ("new", b"OHDR", 40),
        ("shared", b"SMTB", 8),
        ("new", b"OCHK", 8),
        *[("dense", name, 30) for name in (b"FRHP", b"FHDB", b"BTLF")],
        ("dense", b"BTHD", 14),
        ("dense", b"BTIN", 6),
        ("dense", b"FHIB", None),
        *[("new-indexes", name, 20) for name in (b"FAHD", b"FADB", b"EAHD", b"EAIB", b"EADB")],
    ],
)
def test_checksums(path, seed, signature, offset):
    data = bytearray(write_seed(seed, path).read_bytes())
    start = data.index(signature)
    data[start + (offset or 4 + 1 + 8 + 4 + 4 * 8)] ^= 1
    path.write_bytes(data)
    assert "a checksum is wrong" in refusal(path)


@pytest.mark.parametrize(
    ("options", "name"), [({"fletcher32": True}, "Fletcher-32"), ({"compression": 1}, "deflate")]
)
def test_damaged_chunk(path, options, name):
    with create(path) as file:
        chunk = file.create_dataset("x", data=NUMBERS, **options).id.get_chunk_info(0)
    data = bytearray(path.read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(data)
    assert problem_of(path) == f"it is damaged, as its {name} filter shows"


@pytest.mark.parametrize("seed", ["old", "new"])
def test_file_that_lacks_its_last_byte(path, seed):
    path.write_bytes(write_seed(seed, path).read_bytes()[:-1])
    assert "cut short" in refusal(path)


def test_file_that_is_still_being_written(path):
    with create(path, "latest") as file:
        file["x"] = NUMBERS
        file.flush()
        assert "still being written" in refusal(path)


def test_strings_that_are_padded_with_spaces(path):
    kind = h5py.h5t.FORTRAN_S1.copy()
    kind.set_size(6)
    with create(path) as file:
        space = h5py.h5s.create_simple((2,))
        h5py.h5a.create(file.id, b"names", kind, space).write(np.array([b"a b", b""], "S6"))
    assert b"a b   " in path.read_bytes()
    assert_same(path)


def test_later_version_is_named(path):
    path.write_bytes(write_seed("new", path).read_bytes().replace(b"\x1a\n\3", b"\x1a\n\4"))
    assert "version 4 of the superblock" in refusal(path)


def test_family_of_files_is_named(tmp_path):
    with h5py.File(tmp_path / "part%d.h5", "w", driver="family", memb_size=1024) as file:
        file["x"] = NUMBERS
    assert "several files" in refusal(tmp_path / "part0.h5")
