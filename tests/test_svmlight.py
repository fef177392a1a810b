import bz2
import gzip
import lzma
import struct

import numpy as np
import pytest
import zstandard
from rustglm.io import read_svmlight, stream_svmlight
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from support import data_file, sample

CLEAN = b"1 0:1.5 3:-2\n-1\n2.5 1:1e-3\n"
EXPECTED = [[1.5, 0, 0, -2], [0, 0, 0, 0], [0, 1e-3, 0, 0]], [1, -1, 2.5]


@pytest.fixture
def write(tmp_path):
    def write(content, name="rows.svm"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def streamed(paths, **options):
    batches = list(stream_svmlight(paths, **options))
    for X, _ in batches:
        X.resize(X.shape[0], batches[-1][0].shape[1])
    return sparse.vstack([X for X, _ in batches]), np.hstack([y for _, y in batches])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN[:-1],
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t  "),
        b"\xef\xbb\xbf" + CLEAN,
        b"# caf\xe9\n\n +1 qid:7 3:-2. 0:+1.5# note 9:9\n \n-1.0 #\n25E-1 1:.001  \n\n",
        gzip.compress(CLEAN[:7]) + gzip.compress(CLEAN[7:]),
        bz2.compress(CLEAN[:7]) + bz2.compress(CLEAN[7:]),
        lzma.compress(CLEAN[:7]) + lzma.compress(CLEAN[7:]),
        zstandard.compress(CLEAN[:7]) + zstandard.compress(CLEAN[7:]),
    ],
    ids=range(11),
)
def test_files_as_people_save_them(content, write):
    path = write(content)
    for X, y in read_svmlight(path), streamed(path, batch_bytes=2), streamed(path, batch_bytes=13):
        assert (X.toarray().tolist(), y.tolist()) == EXPECTED
        assert X.has_canonical_format


def test_a_large_file_reads_as_scikit_learn_reads_it(tmp_path):
    path = str(tmp_path / "large.svm")
    dump_svmlight_file(*sample("squared", 20_000, 40, density=0.3), path)
    X, y = load_svmlight_file(path, zero_based=True)
    for found in read_svmlight(path), read_svmlight(path, n_jobs=1), streamed([path]):
        assert (found[0] != X).nnz == 0
        np.testing.assert_array_equal(found[1], y)


@pytest.mark.parametrize(
    "name",
    [
        "svmlight/heart_scale",
        "svmlight/svmlight_classification.txt",
        "binary/reuters/reuters.tst.bz2",
    ],
)
def test_published_files(name):
    X, y = load_svmlight_file(data_file(name), zero_based=False)
    found = read_svmlight(data_file(name), zero_based=False)
    assert (found[0] != X).nnz == 0
    np.testing.assert_array_equal(found[1], y)


def test_the_base_is_never_guessed(write):
    path = write(b"1 1:5")
    assert read_svmlight(path)[0].toarray().tolist() == [[0, 5]]
    assert read_svmlight(path, zero_based=False, n_features=3)[0].toarray().tolist() == [[5, 0, 0]]
    assert read_svmlight(write(b"1"))[1].tolist() == [1]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        (b"yes 1:1", {}, "the label"),
        (b"1,2 1:1", {}, "the label"),
        (b"1:1 2:1", {}, "the label"),
        (b"1 1:1,5", {}, '"1:1,5" is not index:value'),
        (b"1 1:nan", {}, '"1:nan"'),
        (b"1 1:1e999", {}, '"1:1e999"'),
        (b"1 -1:1", {}, '"-1:1"'),
        (b"1 1:", {}, '"1:"'),
        (b"1 2:1 1:1 2:1", {}, "index 2 appears twice"),
        (b"1 0:1", dict(zero_based=False), "the index of"),
        (b"1 5:1", dict(n_features=5), "the index of .* 0 to 4"),
        (b"1 " + b"9" * 40 + b":1", {}, "the index of .* 134217727"),
    ],
)
def test_a_bad_line_is_named(line, options, message, newline, write):
    path = write(newline.join([b"1 1:1", b"", b"# note"] * 1000 + [line, b"1 1:1"]))
    for read in read_svmlight, lambda path, **options: streamed(path, batch_bytes=100, **options):
        with pytest.raises(ValueError, match=f"rows.svm, line 3001: {message}"):
            read(path, **options)


def test_files_that_cannot_be_read(write, tmp_path):
    for compress in gzip.compress, bz2.compress, lzma.compress, zstandard.compress:
        with pytest.raises(ValueError, match=r"rows\.svm cannot be read"):
            read_svmlight(write(compress(CLEAN * 50)[:-6]))
    # pzstd puts each frame's length in a skippable frame before it.
    frame = zstandard.compress(CLEAN)
    with pytest.raises(ValueError, match="Zstandard in the framing of pzstd"):
        read_svmlight(write(struct.pack("<3I", 0x184D2A50, 4, len(frame)) + frame))
    with pytest.raises(ValueError, match="UTF-16"):
        read_svmlight(write(CLEAN.decode().encode("utf-16")))
    with pytest.raises(ValueError, match="no rows"):
        read_svmlight(write(b""))
    with pytest.raises(FileNotFoundError):
        stream_svmlight([write(CLEAN), tmp_path / "missing"])
