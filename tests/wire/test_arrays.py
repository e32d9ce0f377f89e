"""npy, npz and safetensors, against NumPy, zipfile and the safetensors package."""

import io
import zipfile

import numpy as np
import pytest
import safetensors
import safetensors.numpy

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
BLOCK = np.arange(30).reshape(2, 3, 5) % 7
ARRAYS = {
    **{f"of {code}": BLOCK.astype(code) for code in TYPES},
    "scalar": np.array(1.5, "f4"),
    "odd length": np.arange(3, dtype="u1"),
    "empty": np.zeros((2, 0, 3), "i8"),
    'path/ü:0 "q"': np.arange(5.0),
}


def saved(save, *arguments, **arrays):
    file = io.BytesIO()
    save(file, *arguments, **arrays)
    return file.getvalue()


def assert_same(got, wanted):
    assert sorted(got) == sorted(wanted)
    for name in wanted:
        np.testing.assert_array_equal(got[name], wanted[name], strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [BLOCK, np.asfortranarray(BLOCK), BLOCK.astype(">i8")])
def test_npy_in_any_version_and_order(transcode, version, array):
    data = saved(np.lib.format.write_array, array, version)
    got = np.load(io.BytesIO(transcode("npy", data)))
    np.testing.assert_array_equal(got, BLOCK, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("arrays", [ARRAYS, {}])
def test_npz_keeps_its_order_and_is_deterministic(transcode, save, arrays):
    written = transcode("npz", saved(save, **arrays))
    assert zipfile.ZipFile(io.BytesIO(written)).testzip() is None
    got = np.load(io.BytesIO(written))
    assert got.files == list(arrays)
    assert_same(got, arrays)
    assert transcode("npz", written) == written


def test_an_archive_may_follow_other_data_and_have_a_comment(transcode):
    file = io.BytesIO(saved(np.savez, x=BLOCK))
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = b"a comment"
    written = transcode("npz", b"PK\3\4 starts no entry" + file.getvalue())
    assert_same(np.load(io.BytesIO(written)), {"x": BLOCK})


def test_npz_with_more_entries_than_plain_zip_can_count(transcode):
    file, entry = io.BytesIO(), saved(np.save, np.uint8(1))
    with zipfile.ZipFile(file, "w") as archive:
        for index in range(0x10001):
            archive.writestr(f"{index}.npy", entry)
    written = transcode("npz", transcode("npz", file.getvalue()))
    assert len(zipfile.ZipFile(io.BytesIO(written)).namelist()) == 0x10001


@pytest.mark.parametrize("array", [np.array([{}]), np.array(["a"]), np.zeros(1, "c8")])
def test_other_types_are_refused_by_name(transcode, array):
    with pytest.raises(ValueError, match="'x': an array has the type"):
        transcode("npz", saved(np.savez, x=array))


@pytest.mark.parametrize(("kind", "save"), [("npy", np.save), ("npz", np.savez_compressed)])
def test_a_truncated_file_is_refused(transcode, kind, save):
    data = saved(save, BLOCK)
    for size in range(8, len(data), 23):
        with pytest.raises(ValueError, match="truncated"):
            transcode(kind, data[:size])


def test_a_damaged_deflated_entry_is_refused(transcode):
    data = bytearray(saved(np.savez_compressed, x=np.random.default_rng(0).random(100)))
    data[len(data) // 2] ^= 1
    with pytest.raises(ValueError, match="corrupt"):
        transcode("npz", data)


def test_a_zip_bomb_is_refused(transcode):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(1000))
    honest, huge = (size.to_bytes(4, "little") for size in (1000, 2**31))
    with pytest.raises(ValueError, match="would unpack to over 100 times"):
        transcode("npz", file.getvalue().replace(honest, huge))


def test_safetensors_keeps_tensors_and_metadata(transcode, tmp_path):
    metadata = {"format": "pt", "a\n": '"ü"'}
    data = safetensors.numpy.save(ARRAYS, metadata)
    assert_same(safetensors.numpy.load(transcode("safetensors", data)), ARRAYS)
    with safetensors.safe_open(tmp_path / "out", "numpy") as file:
        assert file.metadata() == metadata
    with pytest.raises(ValueError, match="truncated"):
        transcode("safetensors", data[:-1])
