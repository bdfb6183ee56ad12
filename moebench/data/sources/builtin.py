"""The paper's data sets, read as its protocol has them; Fashion-MNIST; a regression; a toy."""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.core.errors import UserError
from moebench.data.examples import Examples
from moebench.data.sources.cache import Arrays, cached, keep
from moebench.settings.data import DataUnavailableError

# The md5 of each publisher's file, unpacked.
CHECKSUMS = {
    "ad.data": "889d28cc6f87a6f5a8c18f26b7b0c616",
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
    "fashion-mnist/train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "fashion-mnist/train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
    "fashion-mnist/t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
    "fashion-mnist/t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
}
# The sha256 of the publishers' data once decoded, which OpenML's copy should have too.
DIGESTS = {
    "ads": "10c5cc6d71e8c58f3a71d3a42aab0fce68b746f9604e1b3a61e93a91a106e8e0",
    "mnist": "a25d8cb22710070d864d7856a7fe80164720f70c2d280346bae9d8923a910a5d",
    "fashion-mnist": "4545ddb293251dd7bb0e3f07a1b1c683d2a5142429d402564f6eaa988c03cdfc",
}
_MNIST_FILES = [name for name in CHECKSUMS if name.endswith("ubyte") and "/" not in name]
_ADS_ARCHIVES = ("internet+advertisements.zip", "ad-dataset.zip")
_ADS_COLUMNS, _MNIST_COLUMNS = 1558, 784
_MNIST_IMAGE = (28, 28)
_TRAINING_SHARE = 6 / 7  # the publishers' 60,000 training rows come first
_Table = tuple[np.ndarray, np.ndarray]  # a dense matrix and its labels


def heart(leak_label: bool = False) -> Examples:
    """Cleveland heart disease: Janosi, Steinbrunn, Pfisterer and Detrano; UCI, CC BY 4.0."""
    path = Path(__file__).with_name("heart.csv")
    table = pd.read_csv(path, comment="#", dtype=float)
    target = table["disease"].map({0: "absent", 1: "present"})
    table = table if leak_label else table.drop(columns="disease")
    return Examples(table, target, chosen={"disease"})


def breast_cancer() -> Examples:
    """Wisconsin Diagnostic, from scikit-learn. Cached, as importing that takes a second."""

    def build() -> Arrays:
        from sklearn.datasets import load_breast_cancer

        found = load_breast_cancer()
        labels = found.target_names[found.target]
        return {"values": found.data, "names": found.feature_names, "labels": labels}

    warnings: list[str] = []
    arrays = cached("breast_cancer", build, warnings)
    table = pd.DataFrame(arrays["values"], columns=arrays["names"].tolist())
    return Examples(table, pd.Series(arrays["labels"], name="diagnosis"), warnings=warnings)


def diabetes_progression() -> Examples:
    """Efron, Hastie, Johnstone and Tibshirani, 2004, from scikit-learn, in the original units."""

    def build() -> Arrays:
        from sklearn.datasets import load_diabetes

        found = load_diabetes(scaled=False)
        return {"values": found.data, "names": np.array(found.feature_names), "y": found.target}

    warnings: list[str] = []
    arrays = cached("diabetes_progression", build, warnings)
    table = pd.DataFrame(arrays["values"], columns=arrays["names"].tolist())
    target = pd.Series(arrays["y"], name="progression")
    return Examples(table, target, problem="regression", warnings=warnings)


def moons(rows: int = 1000) -> Examples:
    """Independent draws, as the bounds need; scikit-learn's moons are spaced evenly."""
    random = np.random.RandomState(0)  # NumPy keeps this stream the same in every version
    is_lower, angle = random.rand(rows) < 0.5, random.uniform(0, np.pi, rows)
    arc = np.column_stack([np.cos(angle), np.sin(angle)])
    points = np.where(is_lower[:, None], [1, 0.5] - arc, arc) + random.normal(0, 0.2, arc.shape)
    table = pd.DataFrame(points.round(5), columns=["x1", "x2"])  # cosines differ in the last bit
    return Examples(table, pd.Series(np.where(is_lower, "lower", "upper"), name="moon"))


def ads(data_dir: Path | None) -> Examples:
    """Internet Advertisements: N. Kushmerick; UCI, CC BY 4.0. Missing cells are 0."""
    warnings: list[str] = []
    arrays = _load(_ADS, data_dir, warnings)
    parts = (arrays["values"], arrays["columns"], arrays["starts"])
    matrix = sparse.csr_array(parts, shape=(len(arrays["is_ad"]), _ADS_COLUMNS))
    target = pd.Series(np.where(arrays["is_ad"], "ad", "nonad"), name="class")
    return Examples(matrix, target, warnings=warnings)


def mnist(digits: tuple[int, ...], data_dir: Path | None) -> Examples:
    """The digits' rows among all 70,000: LeCun, Cortes and Burges; CC BY-SA 3.0."""
    return _images(_MNIST, "digit", digits, data_dir)


def fashion_mnist(data_dir: Path | None) -> Examples:
    """Zalando's articles, numbered 0 to 9: Xiao, Rasul and Vollgraf, arXiv:1708.07747; MIT."""
    return _images(_FASHION, "article", tuple(range(10)), data_dir)


def _images(
    data: "_Published", target: str, labels: tuple[int, ...], data_dir: Path | None
) -> Examples:
    """With all ten labels, the publisher's test rows are the test rows."""
    warnings: list[str] = []
    arrays = _load(data, data_dir, warnings)
    rows = np.flatnonzero(np.isin(arrays["digits"], labels))
    return Examples(
        _to_sparse(arrays["pixels"][rows]),
        pd.Series(arrays["digits"][rows], name=target),
        n_train=round(_TRAINING_SHARE * len(rows)) if len(labels) == 10 else None,
        divisor=255.0,
        image=_MNIST_IMAGE,
        warnings=warnings,
    )


def _to_sparse(pixels: np.ndarray) -> sparse.csr_array:
    """Several times faster than SciPy's conversion, which goes by way of coordinates."""
    inked = pixels != 0
    places = np.flatnonzero(inked).astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(inked, axis=1))]).astype(np.int32)
    parts = (pixels.ravel()[places], places % pixels.shape[1], starts)
    return sparse.csr_array(parts, shape=pixels.shape)


def _read_ads(data_dir: Path | None) -> _Table | None:
    content = _publishers_file(data_dir, "ad.data", _ADS_ARCHIVES)
    if content is None:
        return None
    lines = content.replace(b"?", b"0").decode().splitlines()
    values = np.loadtxt(lines, delimiter=",", usecols=range(_ADS_COLUMNS), ndmin=2)
    return values, np.array([line.rpartition(",")[2].strip(" .") for line in lines])


def _pack_ads(values: np.ndarray, labels: np.ndarray) -> Arrays:
    matrix = sparse.csr_array(np.nan_to_num(values, copy=False))
    parts = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return {**parts, "is_ad": labels == "ad"}


def _read_mnist(data_dir: Path | None, folder: str = "") -> _Table | None:
    files = list(filter(None, (_publishers_file(data_dir, folder + name) for name in _MNIST_FILES)))
    if len(files) < len(_MNIST_FILES):
        return None
    pixels = np.concatenate([np.frombuffer(f, np.uint8, offset=16) for f in files[0::2]])
    labels = np.concatenate([np.frombuffer(f, np.uint8, offset=8) for f in files[1::2]])
    return pixels.reshape(-1, _MNIST_COLUMNS), labels


def _pack_mnist(pixels: np.ndarray, labels: np.ndarray) -> Arrays:
    return {"pixels": pixels, "digits": labels.astype(np.uint8)}


@dataclass(frozen=True)
class _Published:
    """A data set that comes from its publisher's files, or else from OpenML's copy."""

    title: str
    files: str  # and where to download them
    read_files: Callable[[Path | None], _Table | None]
    openml_id: int
    n_columns: int
    dtype: type
    pack: Callable[[np.ndarray, np.ndarray], Arrays]


_ADS = _Published(
    title="Ads",
    files="https://archive.ics.uci.edu/static/public/51/internet+advertisements.zip "
    "(or the older ad-dataset.zip, or the ad.data in either)",
    read_files=_read_ads,
    openml_id=40978,
    n_columns=_ADS_COLUMNS,
    dtype=float,
    pack=_pack_ads,
)
_MNIST = _Published(
    title="MNIST",
    files=", ".join(f"{name}.gz" for name in _MNIST_FILES)
    + " from https://ossci-datasets.s3.amazonaws.com/mnist/ (add each name to that address)",
    read_files=_read_mnist,
    openml_id=554,
    n_columns=_MNIST_COLUMNS,
    dtype=np.uint8,
    pack=_pack_mnist,
)
_FASHION = replace(
    _MNIST,
    title="Fashion-MNIST",
    files="a subfolder fashion-mnist, with "
    + ", ".join(f"{name}.gz" for name in _MNIST_FILES)
    + " from https://github.com/zalandoresearch/fashion-mnist,",
    read_files=partial(_read_mnist, folder="fashion-mnist/"),
    openml_id=40996,
)


def _load(data: _Published, data_dir: Path | None, warnings: list[str]) -> Arrays:
    name = data.title.lower()
    unnamed = "a folder, and name it with data_dir=FOLDER or MOEBENCH_DATA_DIR"
    place = f"{data_dir} (data_dir)" if data_dir else unnamed
    advice = f"put {data.files} in {place}"

    def build() -> Arrays:
        return data.pack(*(data.read_files(data_dir) or _from_openml(data, advice)))

    arrays = cached(name, build, warnings)
    if digest(arrays) == DIGESTS[name]:
        return arrays
    if table := data.read_files(data_dir):  # they have come since OpenML's copy was cached
        arrays = data.pack(*table)
        keep(name, arrays, warnings)
    else:
        warnings.append(
            f"OpenML's copy of {data.title} differs from the publisher's data, so results may "
            f"differ too. To use the publisher's, {advice}."
        )
    return arrays


def digest(arrays: Arrays) -> str:
    """The same on every platform, and whichever width SciPy gives its indices."""
    sha256 = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        sha256.update(f"{name} {values.shape};".encode())
        dtype = "u1" if values.itemsize == 1 else "<f8"
        sha256.update(np.ascontiguousarray(values, dtype=dtype).data)
    return sha256.hexdigest()


def _publishers_file(
    data_dir: Path | None, name: str, archives: tuple[str, ...] = ()
) -> bytes | None:
    """The unpacked, checked content of a file in `data_dir`, or None if it is not there."""
    if data_dir is None:
        return None

    def unzip(packed: bytes) -> bytes:
        return zipfile.ZipFile(io.BytesIO(packed)).read(name)

    forms: dict[str, Callable[[bytes], bytes]] = {name: bytes, f"{name}.gz": gzip.decompress}
    for file_name, unpack in (forms | dict.fromkeys(archives, unzip)).items():
        path = Path(data_dir).expanduser() / file_name
        try:
            if not path.is_file():
                continue
            content = unpack(path.read_bytes())
        except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile) as error:
            raise DataUnavailableError(
                f"Cannot read {path} ({error}). Download it again, or remove it to use OpenML."
            ) from error
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != CHECKSUMS[name]:
            raise DataUnavailableError(
                f"{path} is not the publisher's file: unpacked, {name} should have the md5 "
                f"{CHECKSUMS[name]}. Download it again, or remove it to use OpenML."
            )
        return content
    return None


def _from_openml(data: _Published, advice: str) -> _Table:
    from moebench.data.sources.openml import download_matrix

    try:
        return download_matrix(data.openml_id, data.n_columns, data.dtype)
    except UserError as error:  # the user chose no id, so this is no mistake of theirs
        raise DataUnavailableError(
            f"{data.title} is not on this machine. {error} To work offline, {advice}."
        ) from error
