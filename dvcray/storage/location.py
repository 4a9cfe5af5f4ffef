"""A file or folder that may be local or on `s3://`."""

import errno
import hashlib
import io
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import gettempdir
from typing import Any, BinaryIO, Self, TypeVar

from pyarrow import fs

from dvcray.errors import InputError
from dvcray.storage import s3

PathLike = str | os.PathLike[str]
T = TypeVar("T")
_S3 = "s3://"
_BYTES_PER_COPY = 2**23
_SAMPLE_BYTES = 2**16
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_mlflow_uri(model: PathLike) -> bool:
    return os.fspath(model).startswith(("models:/", "runs:/"))


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path or URI, so it means the same in every process. Make one with `of`."""

    uri: str

    @classmethod
    def of(cls, where: PathLike) -> Self:
        text = os.fspath(where)
        if re.match(r"\w+://[^/]*(:.*@|@)", text):
            raise InputError(
                "a URI holds credentials, which would be logged and stored; take them out, and "
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise InputError(
                f"{text.partition('?')[0]}: only local paths and s3:// URIs can be used"
            )
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __fspath__(self) -> str:
        return self.uri

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(_S3)

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else s3.filesystem_of(self.path.split("/")[0])

    @property
    def path(self) -> str:
        """The path within `filesystem`."""
        return self.uri.removeprefix(_S3)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """The file's extension, in lower case."""
        return PurePosixPath(self.name).suffix.lower()

    def resolved(self) -> "Location":
        """Follows symbolic links, which only local paths have."""
        return Location(os.path.realpath(self)) if self.is_local else self

    def retrying(self, action: Callable[[], T]) -> T:
        """Runs something that uses `filesystem`, and runs it again after an outage of S3."""
        return action() if self.is_local else s3.outlasting_outages(self.uri, action)

    def info(self) -> fs.FileInfo:
        with self._explained("reached"):
            return self.retrying(lambda: self.filesystem.get_file_info(self.path))

    def is_file(self) -> bool:
        return bool(self.info().type == fs.FileType.File)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def children(self, recursive: bool = False) -> list[tuple["Location", fs.FileInfo]]:
        """What a folder holds, in order of path. A missing folder holds nothing."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        scheme = "" if self.is_local else _S3
        with self._explained("listed"):
            found = self.retrying(lambda: self.filesystem.get_file_info(selector))
        found.sort(key=lambda info: info.path)
        return [(Location(scheme + info.path), info) for info in found]

    def read_bytes(self, max_bytes: int | None = None) -> bytes:
        with self._explained("read"):
            info = self.info()
            if info.type == fs.FileType.NotFound:
                raise InputError(f"{self}: no such file")
            if info.type == fs.FileType.Directory:
                raise InputError(f"{self}: this is a folder, and a file is needed")
            if max_bytes is not None and info.size > max_bytes:
                unit, name = (2**20, "MiB") if max_bytes >= 2**20 else (2**10, "KiB")
                raise InputError(
                    f"{self}: {info.size:,} bytes is over the limit of {max_bytes / unit:,g} {name}"
                )
            return self._read_with(lambda stream: bytes(stream.read()))

    def checksum(self) -> bytes:
        """The SHA-256 of a file, read a piece at a time."""
        with self._explained("read"):
            return self._read_with(lambda stream: hashlib.file_digest(stream, "sha256").digest())

    def sampled_checksum(self) -> str:
        """A digest of a file's size, start, middle and end. It is empty if those cannot be read.

        It tells videos apart at a fixed cost. Size alone does not, since a recorder may fix it.
        """

        def attempt() -> str:
            with self.filesystem.open_input_file(self.path) as file:
                digest = hashlib.sha256(str(size := file.size()).encode())
                last = max(size - _SAMPLE_BYTES, 0)
                for offset in sorted({0, last // 2, last}):
                    digest.update(file.read_at(_SAMPLE_BYTES, offset))
            return digest.hexdigest()[:16]

        with suppress(InputError, OSError):  # Whatever decodes the file says what is wrong.
            return self.retrying(attempt)
        return ""

    def download_to(self, local: Path) -> None:
        """Copies a file a piece at a time, so that a long video needs no memory."""

        def copy(stream: BinaryIO) -> None:
            with local.open("wb") as file:
                shutil.copyfileobj(stream, file, _BYTES_PER_COPY)

        self._read_with(copy)

    def _read_with(self, consume: Callable[[Any], T]) -> T:
        def attempt() -> T:
            with self.filesystem.open_input_stream(self.path, compression=None) as stream:
                return consume(stream)

        return self.retrying(attempt)

    def _upload(self, local: Path) -> None:
        fs.copy_files(str(local), self.path, destination_filesystem=self.filesystem)

    def write_bytes(self, content: bytes) -> None:
        with self.replacing() as file:
            file.write(content)

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        """A draft that takes this file's place if the block ends well. Readers never see a part."""
        folder = Path(self.path).parent if self.is_local else Path(gettempdir())
        draft = folder / f".{uuid.uuid4().hex}.tmp"
        with self._explained("written"):
            folder.mkdir(parents=True, exist_ok=True)
            file = _Draft(draft, self)
        try:
            yield file
            with self._explained("written"):
                # Or a power cut could leave the new name on bytes that were never written.
                file.flush()
                os.fsync(file.fileno())
                file.close()
                if self.is_local:
                    draft.replace(Path(self.path))
                else:
                    self.retrying(lambda: self._upload(draft))
        except OSError as error:
            # The block's errors are its own, except a write straight to the draft's descriptor.
            if error.errno in _NO_ROOM and error.filename is None:
                raise InputError(f"{self}: cannot be written: {error.strerror}") from None
            raise
        finally:
            # An error here would hide the one that ended the block.
            with suppress(InputError, OSError):
                file.close()
            with suppress(OSError):
                draft.unlink()

    def copy_folder_to(self, destination: "Location", last: str = "") -> None:
        """Copies every file. The one named `last` goes after the rest, as a sign of completion."""
        found = self.children(recursive=True)
        for file, info in sorted(found, key=lambda each: each[0] == self / last):
            if info.type == fs.FileType.File:
                name = file.uri.removeprefix(f"{self.uri}/")
                (destination / name).write_bytes(file.read_bytes())

    def delete(self) -> None:
        """Remove a file or a whole folder, if it is there."""
        self.retrying(self._delete)

    def _delete(self) -> None:
        if self.is_folder():
            self.filesystem.delete_dir(self.path)
        elif self.is_file():
            self.filesystem.delete_file(self.path)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self}: cannot be {verb}: {error.strerror or error}") from None
        except UnicodeError:
            raise InputError(f"{self}: a name here is not valid UTF-8; rename it") from None


class _Draft(io.BufferedWriter):
    """A file whose failed writes name the file that it is to replace."""

    def __init__(self, path: Path, target: Location) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._target = target

    def write(self, content: Any) -> int:
        with self._target._explained("written"):
            return super().write(content)

    def flush(self) -> None:
        with self._target._explained("written"):
            super().flush()
