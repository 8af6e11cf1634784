"""Damaged result files are rejected, before HDF5 can return other values or hang."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import noisygrad as ng
from noisygrad.cli import main
from noisygrad.storage import format1
from noisygrad.storage.checksum import TRAILER_SIZE

FIXTURES = Path(__file__).parent
SECTOR_SIZE = 512


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


def flip_bit(content, index):
    damaged = bytearray(content)
    damaged[index // 8] ^= 1 << index % 8
    return bytes(damaged)


def zero_sector(content, offset):
    return content[:offset] + bytes(len(content[offset : offset + SECTOR_SIZE])) + content[offset + SECTOR_SIZE :]


def assert_rejected(path, content, message="damaged"):
    path.write_bytes(content)
    with pytest.raises(ng.InputError, match=message) as raised:
        ng.load(path)
    assert str(path) in str(raised.value)


def test_bit_flips_and_zeroed_sectors_never_reach_hdf5(path, monkeypatch):
    content = (FIXTURES / "format2/runs.nc").read_bytes()
    body_size = len(content) - TRAILER_SIZE
    monkeypatch.setattr(h5py, "File", lambda *arguments, **options: pytest.fail("HDF5 parsed a damaged file"))
    bit_indices = np.random.default_rng(0).integers(8 * body_size, size=200).tolist()
    for index in [0, *bit_indices, 8 * body_size - 1, 8 * len(content) - 1]:
        assert_rejected(path, flip_bit(content, index))
    for offset in range(0, body_size - SECTOR_SIZE, SECTOR_SIZE):
        if (damaged := zero_sector(content, offset)) != content:
            assert_rejected(path, damaged)


def test_a_file_that_lost_its_trailer_does_not_pass_as_format_1(path):
    content = (FIXTURES / "format2/runs.nc").read_bytes()
    assert_rejected(path, content[:-TRAILER_SIZE])
    assert_rejected(path, flip_bit(content, 8 * (len(content) - TRAILER_SIZE)))
    assert_rejected(path, zero_sector(content, (len(content) - TRAILER_SIZE) // SECTOR_SIZE * SECTOR_SIZE))


def test_every_reader_verifies_the_checksum_and_keeps_the_file(small_arguments, path, capsys):
    result = ng.simulate(**small_arguments, path=path)
    path.write_bytes(damaged := path.read_bytes().replace(b'"eta": 1.0', b'"eta": 3.0'))
    for read in (
        lambda: ng.load(path),
        lambda: ng.simulate(**small_arguments, path=path),
        lambda: result.save(path),
    ):
        with pytest.raises(ng.InputError, match="checksum does not match"):
            read()
    assert main(["show", str(path)]) == 2 and "checksum does not match" in capsys.readouterr().err
    assert path.read_bytes() == damaged


def test_a_format_1_file_on_which_hdf5_hangs_is_rejected(path, monkeypatch):
    monkeypatch.setattr(format1, "PARSE_TIMEOUT_SECONDS", 0.3)
    content = (FIXTURES / "format1/runs.nc").read_bytes()
    # HDF5 advances through a global heap by the size of each object, so a size of zero never ends.
    assert_rejected(path, zero_sector(content, content.index(b"GCOL") + 16))


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [(b'"eta": 10000.0', b'"eta": 10001.0', 1), (b'"sigma1": 2.0', b'"sigma1": 3.0', -1)],
)
def test_an_altered_parameter_in_a_format_1_file_is_rejected(path, old, new, count):
    content = (FIXTURES / "format1/summary.nc").read_bytes()
    assert old in content
    assert_rejected(path, content.replace(old, new, count), "damaged.*disagree")


@pytest.mark.parametrize("offset", [6, 55], ids=["entry count", "key"])
def test_a_chunk_missing_from_a_format_1_index_is_not_read_as_zeros(path, offset):
    content = (FIXTURES / "format1/runs.nc").read_bytes()
    assert_rejected(path, flip_bit(content, 8 * (content.rindex(b"TREE\x01") + offset)))


def test_a_format_1_result_is_neither_extended_nor_lost(path, assert_results_equal):
    shutil.copy(FIXTURES / "format1/summary.nc", path)
    content, loaded = path.read_bytes(), ng.load(path)
    loaded.save(converted := path.with_name("converted.nc"))
    assert_results_equal(loaded, ng.load(converted))
    for target, seeds in [(path, 5000), (converted, 6000)]:
        with pytest.raises(ng.InputError, match="was run by"):
            ng.simulate(**loaded.study.arguments() | {"seeds": seeds}, path=target)
    assert path.read_bytes() == content
