"""Pretrained transformers models: which weights a name stands for, and loading them quietly."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from dvcray.errors import InputError

log = logging.getLogger(__name__)

_TESTED_COMMITS = {
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": "4cde9d208e19519c36917aa170fffc7e381aa0ad",
}


def absolute_name(name_or_folder: str) -> str:
    """A folder's absolute path, which means the same in every process, or else the name."""
    folder = Path(name_or_folder).expanduser()
    return str(folder.resolve()) if name_or_folder and folder.is_dir() else name_or_folder


def folder_revision(folder: Path) -> str:
    """A digest of the weights, which stays the same when the folder moves."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise InputError(
            f"{folder}: no .safetensors weights here, and pickled weights are never loaded; save "
            "the model and its processor with `save_pretrained`"
        )
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()[:16]}"


def resolve_revision(name: str, pinned: str | None) -> str:
    """A folder's digest, or a hub model's commit: the pinned one, the tested one or the newest."""
    if Path(name).is_dir():
        return folder_revision(Path(name))
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{name}: no such folder, so the model cannot be loaded")
    revision = pinned or _TESTED_COMMITS.get(name)
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    from transformers.utils.hub import cached_file

    # The cache keeps a model's files in a folder named after their commit.
    return Path(str(cached_file(name, "config.json", revision=revision))).parent.name


def announce_download(name: str, commit: str) -> None:
    """Says how large a hub model's weights are, if they are not in the cache yet."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from transformers.utils.hub import cached_file

    whole, index = "model.safetensors", "model.safetensors.index.json"
    if isinstance(try_to_load_from_cache(name, whole, revision=commit), str):
        return
    # A model in another format is loaded or refused by transformers, in its own words.
    with suppress(OSError):
        files = {whole}
        with suppress(OSError):
            listing = Path(str(cached_file(name, index, revision=commit)))
            files = set(json.loads(listing.read_bytes())["weight_map"].values())
        due = [
            f for f in files if not isinstance(try_to_load_from_cache(name, f, None, commit), str)
        ]
        sizes = [get_hf_file_metadata(hf_hub_url(name, f, revision=commit)).size or 0 for f in due]
        if due:
            log.info(f"Downloading {name}, once: {sum(sizes) / 1e9:.2f} GB")


def loading_options(name: str, revision: str | None) -> dict[str, Any]:
    """Gives `from_pretrained` the pin of a hub model, and never lets it run a model's own code."""
    pin = {} if Path(name).is_dir() else {"revision": resolve_revision(name, revision)}
    return {"trust_remote_code": False, **pin}


def pretrained_network(
    kind: Any, name: str, revision: str | None, dtype: object
) -> tuple[Any, dict[str, Any]]:
    """Loads a whole network from safetensors, and gives the options that load its processor."""
    options = loading_options(name, revision)
    if "revision" in options:
        announce_download(name, options["revision"])
    network, report = kind.from_pretrained(
        name, dtype=dtype, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks weights, such as {missing[0]}")
    return network, options


@contextmanager
def loading(name: str, role: str) -> Iterator[None]:
    """Turns the many ways in which transformers can fail into one message."""
    try:
        with quiet():
            yield
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        ImportError,
        RuntimeError,
        SafetensorError,
    ) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"{name}: cannot be used as {role}: {cause}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Silences transformers' report of the other tower's unused weights, and its bars."""
    import transformers

    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels = [logger.level for logger in loggers]
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if had_bars:
            transformers.logging.enable_progress_bar()
