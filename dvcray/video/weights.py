"""Says exactly which weights a backbone's name or folder stands for."""

import hashlib
from pathlib import Path

from dvcray.errors import InputError


def folder_revision(folder: Path) -> str:
    """A digest of the weights, which stays the same when the folder moves."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise InputError(
            f"{folder}: no .safetensors weights here, and pickled weights are never loaded; save "
            "the backbone and its image processor with `save_pretrained`"
        )
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()[:16]}"


def resolve_revision(name: str, pinned: str | None) -> str:
    """A folder's digest, or a hub model's commit: the pinned one, or else the newest."""
    if Path(name).is_dir():
        return folder_revision(Path(name))
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{name}: no such folder, so the backbone cannot be loaded")
    if pinned:
        return pinned
    from transformers.utils.hub import cached_file

    # The cache keeps a model's files in a folder named after their commit.
    return Path(str(cached_file(name, "config.json"))).parent.name
