"""The paper's data sets, read as its protocol has them."""

import gzip
import hashlib
import importlib.util
import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from moebench.data.assembly import Examples
from moebench.data.cache import Arrays, cached
from moebench.data.settings import DataUnavailableError

# The md5 of each publisher's file, unpacked.
CHECKSUMS = {
    "ad.data": "889d28cc6f87a6f5a8c18f26b7b0c616",
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
_MNIST_FILES = [name for name in CHECKSUMS if name.endswith("ubyte")]
_ADS_ARCHIVES = ("ad-dataset.zip", "internet+advertisements.zip")
_ADS_ID, _ADS_COLUMNS = 40978, 1558
_MNIST_ID, _MNIST_COLUMNS = 554, 784


def heart(leak_label: bool = False) -> Examples:
    """Cleveland heart disease: Janosi, Steinbrunn, Pfisterer and Detrano; UCI, CC BY 4.0."""
    path = Path(__file__).with_name("heart.csv")
    table = pd.read_csv(path, comment="#", dtype=float)
    target = table["disease"].map({0: "absent", 1: "present"})
    return Examples(table if leak_label else table.drop(columns="disease"), target)


def breast_cancer() -> Examples:
    """Wisconsin Diagnostic, from scikit-learn's file: importing the package takes a second."""
    spec = importlib.util.find_spec("sklearn")
    assert spec is not None and spec.origin is not None
    path = Path(spec.origin).parent / "datasets" / "data" / "breast_cancer.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    measures = (
        *("radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"),
        *("concave points", "symmetry", "fractal dimension"),
    )
    names = [form.format(m) for form in ("mean {}", "{} error", "worst {}") for m in measures]
    target = pd.Series(np.where(table[:, -1] == 0, "malignant", "benign"), name="diagnosis")
    return Examples(pd.DataFrame(table[:, :-1], columns=names), target)


def ads(data_dir: Path | None) -> Examples:
    """Internet Advertisements: N. Kushmerick; UCI, CC BY 4.0. Missing cells are 0."""

    def build() -> Arrays:
        content = _publishers_file(data_dir, "ad.data", _ADS_ARCHIVES)
        if content is None:
            wanted = "ad-dataset.zip (or ad.data) from UCI's Internet Advertisements"
            values, labels = _from_openml("Ads", _ADS_ID, _ADS_COLUMNS, float, wanted, data_dir)
        else:
            lines = content.replace(b"?", b"0").decode().splitlines()
            values = np.loadtxt(lines, delimiter=",", usecols=range(_ADS_COLUMNS), ndmin=2)
            labels = np.array([line.rpartition(",")[2].strip(" .") for line in lines])
        matrix = sparse.csr_array(np.nan_to_num(values, copy=False))
        parts = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
        return {**parts, "is_ad": labels == "ad"}

    warnings: list[str] = []
    arrays = cached("ads", build, warnings)
    parts = (arrays["values"], arrays["columns"], arrays["starts"])
    matrix = sparse.csr_array(parts, shape=(len(arrays["is_ad"]), _ADS_COLUMNS))
    target = pd.Series(np.where(arrays["is_ad"], "ad", "nonad"), name="class")
    return Examples(matrix, target, warnings=warnings)


def mnist(digits: tuple[int, ...], data_dir: Path | None) -> Examples:
    """The digits' rows among all 70,000: LeCun, Cortes and Burges; CC BY-SA 3.0."""

    def build() -> Arrays:
        found = [_publishers_file(data_dir, name) for name in _MNIST_FILES]
        files = [content for content in found if content is not None]
        if len(files) < len(found):
            absent = [
                f"{n}.gz" for n, content in zip(_MNIST_FILES, found, strict=True) if not content
            ]
            wanted = f"MNIST's {', '.join(absent)}"
            pixels, labels = _from_openml(
                "MNIST", _MNIST_ID, _MNIST_COLUMNS, np.uint8, wanted, data_dir
            )
        else:
            pixels = np.concatenate([np.frombuffer(f, np.uint8, offset=16) for f in files[0::2]])
            labels = np.concatenate([np.frombuffer(f, np.uint8, offset=8) for f in files[1::2]])
        pixels = pixels.astype(np.uint8, copy=False).reshape(-1, _MNIST_COLUMNS)
        return {"pixels": pixels, "digits": labels.astype(np.uint8)}

    warnings: list[str] = []
    arrays = cached("mnist", build, warnings)
    rows = np.isin(arrays["digits"], digits)
    target = pd.Series(arrays["digits"][rows], name="digit")
    return Examples(_to_sparse(arrays["pixels"][rows]), target, divisor=255.0, warnings=warnings)


def _to_sparse(pixels: np.ndarray) -> sparse.csr_array:
    """Several times faster than SciPy's conversion, which goes by way of coordinates."""
    inked = pixels != 0
    places = np.flatnonzero(inked).astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(np.count_nonzero(inked, axis=1))]).astype(np.int32)
    parts = (pixels.ravel()[places], places % pixels.shape[1], starts)
    return sparse.csr_array(parts, shape=pixels.shape)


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


def _from_openml(
    title: str, data_id: int, n_columns: int, dtype: type, wanted: str, data_dir: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    """OpenML's copy as a matrix of numbers and its labels as text."""
    from moebench.data.openml_source import download_matrix

    try:
        return download_matrix(data_id, n_columns, dtype)
    except DataUnavailableError as error:
        place = data_dir or "a folder, and name it with data_dir=FOLDER or MOEBENCH_DATA_DIR"
        raise DataUnavailableError(
            f"{title} is not on this machine. {error} To work offline, put {wanted} in {place}."
        ) from error
