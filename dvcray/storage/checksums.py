"""A SHA-256 inside a safetensors file, which shows damage that leaves the size as it was."""

import hashlib
import json
from typing import Any

_METADATA, _KEY = "__metadata__", "dvcray_sha256"
_LENGTH_BYTES = 8


def with_checksum(content: bytes) -> bytes:
    """Adds the checksum to a safetensors file's metadata. Any reader still opens it."""
    header, tensors = _split(content)
    metadata = header.setdefault(_METADATA, {})
    metadata[_KEY] = _checksum(header, tensors)
    text = json.dumps(header, separators=(",", ":")).encode()
    # The format wants the tensors to begin at a multiple of eight bytes.
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, tensors])


def is_intact(content: bytes) -> bool:
    """Whether a safetensors file fits its checksum. The first release's have none, and pass."""
    try:
        header, tensors = _split(content)
        stored = header.get(_METADATA, {}).get(_KEY)
    except (ValueError, AttributeError, RecursionError):
        return False
    return stored is None or stored == _checksum(header, tensors)


def _split(content: bytes) -> tuple[dict[str, Any], memoryview]:
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    return json.loads(content[_LENGTH_BYTES:end]), memoryview(content)[end:]


def _checksum(header: dict[str, Any], tensors: memoryview) -> str:
    layout = {name: entry for name, entry in header.items() if name != _METADATA}
    digest = hashlib.sha256(json.dumps(layout, sort_keys=True).encode())
    digest.update(tensors)
    return digest.hexdigest()
