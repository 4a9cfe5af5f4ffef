"""Finds and loads the arrays in .npy, .npz and HDF5 files. Nothing is unpickled."""

import io
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from tokenize import TokenError
from typing import IO, Any, TypeVar

import h5py
import numpy as np
import numpy.typing as npt

from dvcray.features.result import UnusableFile
from dvcray.storage.location import Location

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
MAX_VALUES = 2**29
"""The most in one video's stream: 24 hours of 3072-wide features at two rows a second."""
TIMESTAMPS, FRAME_RATE = "timestamps_ms", "fps"
"""The names of the side arrays that the video_features program saves."""

T = TypeVar("T")
_MAX_HEADER_BYTES = 2**14
_BYTES_PER_READ = 2**24
_Check = Callable[[tuple[int, ...]], None]
_PROGRAM_KEYS = {TIMESTAMPS, "r21d", "s3d", "vggish"}
"""A group with one of these keys is one video of that program."""
_GENERIC_NAMES = {"features", "feature", "feats", "feat", "embeddings", "arr_0", "c3d_features"}


@dataclass(frozen=True)
class StoredArray:
    name: str
    """The video's id, perhaps with a stream's suffix."""
    file: Location
    key: str | None
    stamp: str

    @property
    def container(self) -> str:
        """The archive that holds it, or its folder."""
        return self.file.uri if self.key else self.file.uri.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.file}[{self.key}]" if self.key else str(self.file)


class ArrayReader(ExitStack):
    """Keeps the last file open, since an archive holds thousands of videos."""

    _file: Location | None = None
    _opened: Any = None

    def arrays_in(self, file: Location, stamp: str) -> list[StoredArray]:
        """An array is named by its key, or by what holds it where the key is like `features`."""
        stem = PurePosixPath(file.name).stem
        if file.suffix == ".npy":
            return [StoredArray(stem, file, None, stamp)]
        with _explained(str(file)):
            keys = [*map(PurePosixPath, self._read_with(file, _keys_of))]
        if not keys:
            raise UnusableFile(str(file), "it holds no arrays")
        # Beside a video's `features`, other arrays are its times, labels and the like.
        videos = {key.parent for key in keys if key.name in _GENERIC_NAMES}
        of_program = {key.parent for key in keys if key.name in _PROGRAM_KEYS}
        arrays = []
        for key in keys:
            holder = key.parent.name or stem
            if key.name in _GENERIC_NAMES:
                arrays.append(StoredArray(holder, file, str(key), stamp))
            elif key.parent not in videos:
                name = f"{holder}_{key.name}" if key.parent in of_program else key.name
                arrays.append(StoredArray(name, file, str(key), stamp))
        return arrays

    def load(self, array: StoredArray) -> npt.NDArray[np.float16]:
        """(rows, width)"""
        with _explained(str(array)):
            return _as_half(self._read_with(array.file, partial(_read, array.key, _require_rows)))

    def load_numbers(self, array: StoredArray) -> npt.NDArray[np.float64]:
        """Loads one number or a list of them, as a flat array."""
        with _explained(str(array)):
            numbers = self._read_with(array.file, partial(_read, array.key, _require_list))
            return np.array(numbers, np.float64).ravel()

    def _read_with(self, file: Location, read: Callable[[Any], T]) -> T:
        def attempt() -> T:
            try:
                return read(self._open(file))
            except OSError:
                # An archive that failed half way through a read cannot be trusted.
                self._file = None
                raise

        return file.retrying(attempt)

    def _open(self, file: Location) -> Any:
        if file != self._file:
            self.close()
            self._file = None
            stream = self.enter_context(file.filesystem.open_input_file(file.path))
            if not stream.size():
                raise ValueError("the file is empty")
            if file.suffix == ".npy":
                self._opened = stream
            elif file.suffix == ".npz":
                if stream.read(2) != b"PK":
                    raise zipfile.BadZipFile("not a zip archive, as an .npz file is")
                self._opened = self.enter_context(zipfile.ZipFile(stream))
            else:
                self._opened = self.enter_context(h5py.File(stream, "r"))
            self._file = file
        return self._opened


def _keys_of(archive: Any) -> list[str]:
    if isinstance(archive, zipfile.ZipFile):
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    keys: list[str] = []
    archive.visititems(lambda key, at: keys.append(key) if isinstance(at, h5py.Dataset) else None)
    return keys


def _read(key: str | None, require_shape: _Check, opened: Any) -> npt.NDArray[Any]:
    if isinstance(opened, h5py.File):
        return _read_dataset(opened[key], require_shape)
    if isinstance(opened, zipfile.ZipFile):
        with opened.open(f"{key}.npy") as member:
            return _read_npy(member, require_shape)
    opened.seek(0)
    return _read_npy(opened, require_shape)


def _read_npy(stream: IO[bytes], require_shape: _Check) -> npt.NDArray[Any]:
    """Reads a piece at a time, so that memory follows what is there and not what is claimed."""
    npy = np.lib.format
    start = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
    if not start.getvalue().startswith(npy.MAGIC_PREFIX):
        raise ValueError("not in NumPy's .npy format")
    is_first_version = npy.read_magic(start) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_column_major, dtype = read_header(start)
    _require_numbers(shape, dtype)
    require_shape(shape)
    num_bytes = math.prod(shape) * dtype.itemsize
    content = bytearray(start.read(num_bytes))
    while len(content) < num_bytes:
        if not (piece := stream.read(min(num_bytes - len(content), _BYTES_PER_READ))):
            raise ValueError(
                f"cut short: its shape is {shape}, and {len(content):,} of {num_bytes:,} bytes of "
                "data are there"
            )
        content += piece
    return np.frombuffer(content, dtype).reshape(shape, order="F" if is_column_major else "C")


def _read_dataset(dataset: h5py.Dataset, require_shape: _Check) -> npt.NDArray[Any]:
    shape = (0,) if dataset.shape is None else dataset.shape
    _require_numbers(shape, dataset.dtype)
    require_shape(shape)
    if dataset.chunks:
        sides = zip(shape, dataset.chunks, strict=True)
        is_whole = dataset.id.get_num_chunks() >= math.prod(-(-size // by) for size, by in sides)
    else:
        is_whole = dataset.id.get_storage_size() >= dataset.nbytes
    # HDF5 would fill in zeros for the rest.
    if not is_whole:
        raise ValueError(f"its shape is {shape}, but not all of its data was written to this file")
    return np.asarray(dataset[()])


def _require_numbers(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded; save a plain array")
    if dtype.kind not in "fiu":
        raise ValueError(f"its type is {dtype}, and features are real numbers")
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"its shape is {shape}, which is over the limit of {MAX_VALUES:,} values")


def _require_rows(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or min(shape) < 1 or sum(size > 1 for size in shape[1:]) > 1:
        raise ValueError(f"its shape is {shape}, and features are (rows, width)")


def _require_list(shape: tuple[int, ...]) -> None:
    if min(shape, default=1) < 1 or sum(size > 1 for size in shape) > 1:
        raise ValueError(f"its shape is {shape}, and times and rates are a number or a list")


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
    except MemoryError:
        raise UnusableFile(path, "it does not fit in this machine's memory") from None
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
