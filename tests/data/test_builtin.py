import errno
import gzip
import hashlib
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from moebench.core.errors import UserError
from moebench.data.sources import builtin
from moebench.data.sources.cache import cached
from moebench.settings.data import DataUnavailableError
from tests.data.openml_server import page
from tests.data.samples import encoded, load, public_data, said, train_and_test


def test_heart_has_ucis_rows_and_codes():
    heart = load(source="heart")
    assert heart.features.shape == (303, 13)
    assert heart.features.iloc[0].tolist() == [63, 1, 1, 145, 233, 1, 2, 150, 0, 2.3, 3, 0, 6]
    assert heart.features.iloc[1].tolist() == [67, 1, 4, 160, 286, 0, 2, 108, 1, 1.5, 2, 3, 3]
    assert heart.features.isna().sum()[["ca", "thal"]].tolist() == [4, 2]
    assert np.bincount(heart.labels).tolist() == [164, 139]
    assert (heart.notes, heart.warnings) == ([], [])


def test_the_leak_is_heart_with_its_label_and_says_so():
    leak = load(source="heart_label_leak")
    assert np.array_equal(encoded(leak)[:, -1] > 0, leak.labels > 0)
    assert said(leak.warnings, "'disease'", "303 of 303", "dataset.drop")
    mended = load(source="heart_label_leak", drop="Disease")
    assert mended.fingerprint == load(source="heart").fingerprint != leak.fingerprint


def test_breast_cancer_is_scikit_learns():
    ours, theirs = load(source="breast_cancer"), load_breast_cancer()
    assert np.array_equal(ours.features, theirs.data)
    assert list(ours.features) == list(theirs.feature_names)
    assert np.array_equal(ours.labels > 0, theirs.target_names[theirs.target] == "malignant")


def test_the_moons_are_independent_draws_round_two_half_circles():
    moons = load(source="moons")
    points, is_upper = moons.features.to_numpy(), moons.labels == 1
    offsets = np.where(is_upper[:, None], points, [1, 0.5] - points)
    assert offsets.mean(0) == pytest.approx([0, 2 / np.pi], abs=0.06)
    assert np.hypot(*offsets.T).std() == pytest.approx(0.2, abs=0.02)
    assert abs(np.corrcoef(is_upper[1:], is_upper[:-1])[0, 1]) < 0.1
    assert points[0].tolist() == [-0.30866, 1.23121] and (moons.notes, moons.warnings) == ([], [])


def test_built_in_tables_take_the_keys_of_files():
    assert encoded(load(source="heart", categorical="cp", drop="age")).shape == (303, 11 + 4)
    swapped = load(source="heart", positive="absent")
    assert np.array_equal(swapped.labels, 1 - load(source="heart").labels)
    with pytest.raises(UserError, match="Did you mean 'chol'"):
        load(source="heart", drop="choll")


def test_random_split():
    heart = load(source="heart")
    train, test = train_and_test(heart, 7)
    assert len(test) == 76 and not heart.has_fixed_split
    assert [*test, *train] == list(np.random.default_rng([7, 0]).permutation(303))
    assert [len(side) for side in train_and_test(heart, 0, 0)] == [303, 0]
    with pytest.raises(UserError, match=r"test_size.*training"):
        train_and_test(heart, 0, 0.999)


@pytest.fixture
def small_copies(tmp_path, monkeypatch):
    """Made-up rows in the publishers' formats, and the arrays that they stand for."""
    rng = np.random.default_rng(0)
    ads = (rng.random((8, 1558)) < 0.01) * 1.0
    ads[:, :3] = [125, 468, 8.2105]
    ads[2, :3] = 0
    lines = [",".join(f"{cell:4g}" if cell else "0" for cell in row) for row in ads]
    lines[2] = "   ?,   ?,     ?" + lines[2][5:]
    content = {"ad.data": "".join(f"{r},{'non' * (at > 2)}ad.\n" for at, r in enumerate(lines))}
    content["ad.data"] = content["ad.data"].encode()
    with zipfile.ZipFile(tmp_path / "ad-dataset.zip", "w") as archive:
        archive.writestr("ad.data", content["ad.data"])

    pixels = (rng.integers(0, 256, (30, 784)) * (rng.random((30, 784)) < 0.2)).astype(np.uint8)
    digits = np.arange(30, dtype=np.uint8) % 10
    for part, rows in [("train", slice(20)), ("t10k", slice(20, None))]:
        content[f"{part}-images-idx3-ubyte"] = bytes(16) + pixels[rows].tobytes()
        content[f"{part}-labels-idx1-ubyte"] = bytes(8) + digits[rows].tobytes()
    for name, data in content.items():
        monkeypatch.setitem(builtin.CHECKSUMS, name, hashlib.md5(data).hexdigest())
        if name != "ad.data":
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress(data))
    for name, data in [("ads", builtin._ADS), ("mnist", builtin._MNIST)]:
        arrays = data.pack(*data.read_files(tmp_path))
        monkeypatch.setitem(builtin.DIGESTS, name, builtin.digest(arrays))
    return ads, pixels, digits


def as_arff(matrix, kinds, labels):
    header = [f"@attribute x{at} {kind}" for at, kind in enumerate(kinds)]
    header.append(f"@attribute class {{{','.join(sorted(set(labels)))}}}")
    rows = [",".join([*map("{:g}".format, row), y]) for row, y in zip(matrix, labels, strict=True)]
    return "\n".join(["@relation copy", *header, "@data", *rows])


def add_copy(server, number, matrix, kinds, labels, form="ARFF"):
    server.add_data(number, as_arff(matrix, kinds, labels))
    if form == "Parquet":
        frame = pd.DataFrame(matrix).add_prefix("x").assign(**{"class": pd.Categorical(labels)})
        nominal = {f"x{at}": "01" for at, kind in enumerate(kinds) if kind == "{0,1}"}
        frame = frame.astype(dict.fromkeys(nominal, np.uint8))
        server.add_parquet(number, frame, nominal | {"class": sorted(set(labels))})
        server.faults[f"/download/{number}"] = page(503)


@pytest.mark.parametrize("form", ["ARFF", "Parquet"])
@pytest.mark.heavy
def test_ads_by_every_route(small_copies, tmp_path, cache, server, form):
    ads = small_copies[0]
    local = load(tmp_path, source="ads")
    assert np.allclose(encoded(local), ads / np.maximum(ads.max(axis=0), 1e-9))
    assert local.labels.tolist() == [1] * 3 + [0] * 5
    assert load(source="ads").fingerprint == local.fingerprint and not server.requests

    (cache / "ads.npz").unlink()
    kinds = ["numeric"] * 3 + ["{0,1}"] * 1555
    add_copy(server, 40978, ads, kinds, ["ad"] * 3 + ["noad"] * 5, form)
    copy = load(source="ads")
    assert copy.fingerprint == local.fingerprint and not said(copy.warnings, "differs")


@pytest.mark.parametrize("form", ["ARFF", "Parquet"])
@pytest.mark.heavy
def test_mnist_by_every_route(small_copies, tmp_path, cache, server, form):
    _, pixels, digits = small_copies
    local = load(tmp_path, source="mnist", digits=[9, 4])
    assert np.array_equal(encoded(local), np.float32(pixels[np.isin(digits, [4, 9])] / 255))
    assert local.classes == ("9", "4") and local.labels.tolist() == [1, 0] * 3
    assert not local.preprocessor().looks_at_rows

    (cache / "mnist.npz").unlink()
    add_copy(server, 554, pixels, ["real"] * 784, list(map(str, digits)), form)
    copy = load(source="mnist", digits=[9, 4])
    assert copy.fingerprint == local.fingerprint and not said(copy.warnings, "differs")


@pytest.mark.parametrize("source", ["mnist", "fashion_mnist"])
@pytest.mark.heavy
def test_ten_classes_by_every_route(small_copies, tmp_path, cache, server, monkeypatch, source):
    _, pixels, digits = small_copies
    monkeypatch.setattr(builtin, "_TRAINING_SHARE", 2 / 3)
    keys = {"digits": list(range(10))} if source == "mnist" else {"classes": "all"}
    if source == "fashion_mnist":
        (tmp_path / "fashion-mnist").mkdir()
        for file in list(tmp_path.glob("*ubyte.gz")):
            checksum = builtin.CHECKSUMS[file.stem]
            monkeypatch.setitem(builtin.CHECKSUMS, f"fashion-mnist/{file.stem}", checksum)
            file.rename(tmp_path / "fashion-mnist" / file.name)
        monkeypatch.setitem(builtin.DIGESTS, "fashion-mnist", builtin.DIGESTS["mnist"])
    local = load(tmp_path, source=source, **keys)
    assert np.array_equal(encoded(local), np.float32(pixels / 255)) and local.image == (28, 28)
    assert np.array_equal(local.labels, digits) and local.classes == tuple("0123456789")
    assert [list(rows) for rows in train_and_test(local, 5, 0.5)] == [
        [*range(20)],
        [*range(20, 30)],
    ]

    next(cache.glob("*mnist.npz")).unlink()
    number = 554 if source == "mnist" else 40996
    add_copy(server, number, pixels, ["real"] * 784, list(map(str, digits)))
    copy = load(source=source, **keys)
    assert copy.fingerprint == local.fingerprint and not said(copy.warnings, "differs")


def test_a_built_in_images_shape_leaves_the_run_ids_alone(small_copies, tmp_path):
    for scale in ("auto", "standard", "none"):
        pair = load(tmp_path, source="mnist", digits=[4, 9], scale=scale)
        assert pair.image and pair.fingerprint == replace(pair, image=()).fingerprint


def test_some_digits_are_split_at_random(small_copies, tmp_path):
    some = load(tmp_path, source="mnist", digits=[8, 3, 5])
    assert some.classes == ("8", "3", "5") and some.labels.tolist() == [1, 2, 0] * 3
    assert not some.has_fixed_split


@pytest.mark.parametrize("changed", ["a cell", "a label"])
@pytest.mark.parametrize("source", ["ads", "mnist"])
@pytest.mark.heavy
def test_a_copy_that_differs_is_named_until_the_publishers_files_come(
    small_copies, tmp_path, server, source, changed
):
    ads, pixels, digits = small_copies
    if source == "ads":
        keys, number, matrix, labels = {}, 40978, ads, ["ad"] * 3 + ["noad"] * 5
    else:
        keys, number, matrix, labels = {"digits": [0, 9]}, 554, pixels, list(map(str, digits))
    if changed == "a cell":
        matrix[0, 0] = 7
    else:
        labels[0] = labels[-1]
    add_copy(server, number, matrix, ["real"] * matrix.shape[1], labels)
    for _ in ("downloaded", "cached"):
        copy = load(source=source, **keys)
        assert said(copy.warnings, "differs from the publisher's", "https://", "data_dir")
    assert len(server.requests) == 2

    own = load(tmp_path, source=source, **keys)
    assert own.fingerprint != copy.fingerprint and not said(own.warnings, "differs")
    assert load(source=source, **keys).fingerprint == own.fingerprint


def test_without_files_or_server_the_error_says_what_to_put_where(tmp_path):
    address = r"https://archive\.ics\.uci\.edu/\S+/internet\+advertisements\.zip "
    with pytest.raises(DataUnavailableError, match=f"reached.*{address}.*ad-dataset.zip.*data_dir"):
        load(source="ads")
    with pytest.raises(DataUnavailableError, match=r"labels-idx1-ubyte\.gz from https:") as error:
        load(tmp_path, source="mnist", digits=[0, 8])
    assert f"in {tmp_path} (data_dir)" in str(error.value)


@pytest.mark.parametrize("name", ["internet+advertisements.zip", "ad.data"])
def test_ads_under_its_other_names(small_copies, tmp_path, name):
    archive = tmp_path / "ad-dataset.zip"
    with zipfile.ZipFile(archive) as packed:
        content = packed.read(name) if name == "ad.data" else archive.read_bytes()
    archive.unlink()
    (tmp_path / name).write_bytes(content)
    assert np.array_equal(load(tmp_path, source="ads").features.toarray(), small_copies[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [(gzip.compress(b"other"), "md5"), (b"\x1f\x8b\x08", "Cannot read")],
    ids=["other content", "cut short"],
)
def test_a_wrong_publishers_file_is_named(small_copies, tmp_path, content, message):
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(DataUnavailableError, match=message) as error:
        load(tmp_path, source="mnist", digits=[0, 8])
    assert "t10k-images" in str(error.value)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:300] + bytes([b[300] ^ 1]) + b[301:]],
)
def test_a_damaged_cache_is_named_and_made_again(small_copies, tmp_path, cache, damage):
    first = load(tmp_path, source="ads")
    (cache / "ads.npz").write_bytes(damage((cache / "ads.npz").read_bytes()))
    second = load(tmp_path, source="ads")
    assert second.fingerprint == first.fingerprint
    assert said(second.warnings, "ads.npz", "damaged")
    assert load(source="ads").warnings == first.warnings


def test_no_flipped_bit_gets_through_the_cache(cache):
    arrays = {"first": np.arange(4.0), "second": np.arange(3)}
    cached("sample", lambda: arrays, [])
    whole = (cache / "sample.npz").read_bytes()
    for at in range(0, len(whole), 2):
        damaged = whole[:at] + bytes([whole[at] ^ 1 << at % 7]) + whole[at + 1 :]
        (cache / "sample.npz").write_bytes(damaged)
        np.testing.assert_equal(cached("sample", lambda: arrays, []), arrays)


def test_a_full_disk_costs_only_the_cache(small_copies, tmp_path, cache, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", no_space)
        uncached = load(tmp_path, source="ads")
    assert said(uncached.warnings, "No space left", "MOEBENCH_CACHE_DIR")
    assert not [path for path in cache.iterdir() if path.suffix != ".lock"]
    assert load(tmp_path, source="ads").fingerprint == uncached.fingerprint


def test_a_cache_folder_that_cannot_be_made(small_copies, tmp_path, cache):
    cache.parent.write_text("a file in the way")
    assert said(load(tmp_path, source="ads").warnings, "not cached")


def test_version_1_of_the_cache_is_read(cache):
    cache.mkdir(parents=True)
    parts = {"values": [2.0, 4.0], "columns": [0, 1557], "starts": [0, 1, 2]}
    np.savez(cache / "ads.npz", **parts, is_ad=[True, False])
    ads = load(source="ads")
    assert ads.features[1, 1557] == 4 and ads.labels.tolist() == [1, 0]


@pytest.mark.parametrize("name", ["ads", "mnist"])
def test_the_digests_are_those_of_the_publishers_files(name):
    data = {"ads": builtin._ADS, "mnist": builtin._MNIST}[name]
    arrays = data.pack(*data.read_files(public_data("benchmarks")))
    assert builtin.digest(arrays) == builtin.DIGESTS[name]


def test_the_real_ads():
    ads = load(public_data("benchmarks"), source="ads")
    assert ads.features.shape == (3279, 1558) and np.sum(ads.labels > 0) == 459
    repeats = 3279 - len(np.unique(ads.features.toarray().view("V12464")))
    assert said(ads.warnings, f"{repeats} of 3,279")
    assert 14 < ads.extent.nonzeros < 16 and ads.caveats


def test_the_real_mnist():
    mnist = load(public_data("benchmarks"), source="mnist", digits=[1, 7])
    assert np.bincount(mnist.labels).tolist() == [6742 + 1135, 6265 + 1028]
    assert mnist.warnings == []
