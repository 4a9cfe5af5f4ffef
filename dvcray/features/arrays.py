"""Finds and loads the arrays in .npy, .npz and HDF5 files. Nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from tokenize import TokenError
from typing import IO, Any

import h5py
import numpy as np
import numpy.typing as npt

from dvcray.features.result import UnusableFile
from dvcray.storage import Location

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
MAX_VALUES = 2**29
"""In one stream of one video: 24 hours of 3072-wide features at two rows a second."""

_GENERIC_NAMES = {"features", "feature", "feats", "feat", "embeddings", "arr_0", "c3d_features"}


@dataclass(frozen=True)
class StoredArray:
    name: str
    """The video's id, perhaps with a stream's suffix."""
    file: Location
    key: str | None
    stamp: str

    def __str__(self) -> str:
        return f"{self.file}[{self.key}]" if self.key else str(self.file)


class ArrayReader(ExitStack):
    """Keeps the last file open, since an archive holds thousands of videos."""

    _file: Location | None = None
    _opened: Any = None

    def arrays_in(self, file: Location, stamp: str) -> list[StoredArray]:
        """An array is named by its key, or by what holds it where the key is like `features`."""
        stem = PurePosixPath(file.name).stem
        if _suffix(file) == ".npy":
            return [StoredArray(stem, file, None, stamp)]
        with _explained(str(file)):
            keys = [PurePosixPath(key) for key in _keys_of(self._open(file))]
        if not keys:
            raise UnusableFile(str(file), "it holds no arrays")
        # Beside a video's `features`, other arrays are its times, labels and the like.
        videos = {key.parent for key in keys if key.name in _GENERIC_NAMES}
        return [
            StoredArray(
                (key.parent.name or stem) if key.parent in videos else key.name,
                file,
                str(key),
                stamp,
            )
            for key in keys
            if key.name in _GENERIC_NAMES or key.parent not in videos
        ]

    def load(self, array: StoredArray) -> npt.NDArray[np.float16]:
        """(rows, width)"""
        with _explained(str(array)):
            opened = self._open(array.file)
            if isinstance(opened, h5py.File):
                dataset = opened[array.key]
                _require_features(dataset.shape or (), dataset.dtype)
                return _as_half(dataset[()])
            if isinstance(opened, zipfile.ZipFile):
                with opened.open(f"{array.key}.npy") as member:
                    return _as_half(_read_npy(member))
            return _as_half(_read_npy(opened))

    def _open(self, file: Location) -> Any:
        if file != self._file:
            self.close()
            self._file = None
            stream = self.enter_context(file.filesystem.open_input_file(file.path))
            if not stream.size():
                raise ValueError("the file is empty")
            if _suffix(file) == ".npy":
                self._opened = stream
            elif _suffix(file) == ".npz":
                if stream.read(2) != b"PK":
                    raise zipfile.BadZipFile("not a zip archive, as an .npz file is")
                self._opened = self.enter_context(zipfile.ZipFile(stream))
            else:
                self._opened = self.enter_context(h5py.File(stream, "r"))
            self._file = file
        return self._opened


def _suffix(file: Location) -> str:
    return PurePosixPath(file.name).suffix.lower()


def _keys_of(archive: Any) -> list[str]:
    if isinstance(archive, zipfile.ZipFile):
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    keys: list[str] = []
    archive.visititems(lambda key, at: keys.append(key) if isinstance(at, h5py.Dataset) else None)
    return keys


def _read_npy(stream: IO[bytes]) -> npt.NDArray[Any]:
    npy = np.lib.format
    stream.seek(0)
    if stream.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        raise ValueError("not in NumPy's .npy format")
    stream.seek(0)
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_column_major, dtype = read_header(stream)
    _require_features(shape, dtype)
    num_bytes = math.prod(shape) * dtype.itemsize
    content = stream.read(num_bytes)
    if len(content) < num_bytes:
        raise ValueError(f"cut short: {len(content):,} of {num_bytes:,} bytes of data are there")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_column_major else "C")


def _require_features(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded; save a plain array")
    if dtype.kind not in "fiu":
        raise ValueError(f"its type is {dtype}, and features are real numbers")
    if len(shape) < 2 or min(shape) < 1 or sum(size > 1 for size in shape[1:]) > 1:
        raise ValueError(f"its shape is {shape}, and features are (rows, width)")
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"its shape is {shape}, which is over the limit of {MAX_VALUES:,} values")


def _as_half(values: npt.NDArray[Any]) -> npt.NDArray[np.float16]:
    values = values.reshape(len(values), -1)
    with np.errstate(over="ignore"):
        half = np.ascontiguousarray(values, dtype=np.float16)
    if not (is_finite := np.isfinite(half)).all():
        row, column = np.unravel_index(is_finite.argmin(), half.shape)
        value = values[row, column]
        cause = "too large for half precision" if np.isfinite(value) else "not a finite number"
        raise ValueError(f"row {row}, column {column} is {value:g}, which is {cause}")
    return half


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UnusableFile(path, str(error)) from None
    # h5py, zipfile and NumPy's header parser each have their own ways to report damage.
    except (
        OSError,
        EOFError,
        KeyError,
        RuntimeError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UnusableFile(path, f"cannot be read: {error}") from None
