"""A pretrained transformers network: which weights its name stands for, and loading them."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from dvcray.errors import InputError

_TESTED_COMMITS = {
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": "4cde9d208e19519c36917aa170fffc7e381aa0ad",
}
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "vocab.txt")
_PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)


@dataclass(frozen=True)
class PretrainedNetwork:
    """transformers is only ever given a local folder, so a cached network needs no connection."""

    name: str
    """Its name on the Hugging Face Hub, or its folder."""
    pinned: str | None = None
    """A Hub commit, branch or tag."""
    role: str = "a pretrained model"
    """What it is used as, for messages."""

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_dir()

    @cached_property
    def revision(self) -> str:
        """A folder's digest, or else the pinned, the tested, the cached or the newest commit."""
        if self.is_folder:
            return folder_revision(Path(self.name))
        if self.name.startswith(("/", ".", "~")):
            raise InputError(f"{self.name}: no such folder, so the model cannot be loaded")
        revision = self.pinned or _TESTED_COMMITS.get(self.name, "main")
        if re.fullmatch("[0-9a-f]{40}", revision):
            return revision
        from dvcray.runtime import downloads

        with self.loading():
            # The cache keeps a model's files in a folder named after their commit.
            return downloads.config_file(self.name, revision).parent.name

    def config(self) -> Any:
        import transformers

        with self.loading():
            return self._load(transformers.AutoConfig, self.folder())

    def model(
        self, kind: Any, may_be_pickled: bool = False, **options: Any
    ) -> tuple[Any, list[str]]:
        """Loads the weights into a `kind`, and lists those that transformers filled in at random.

        With `may_be_pickled`, a Hub model without safetensors goes to torch's weights-only loader.
        """
        from dvcray.runtime import downloads

        may_be_pickled = may_be_pickled and not self.is_folder
        with self.loading():
            if not self.is_folder:
                downloads.require_weights(self.name, self.revision, may_be_pickled)
            options |= {"use_safetensors": None if may_be_pickled else True}
            # By default transformers may fetch compiled kernels from the Hub, and run them.
            options |= {"use_kernels": False}
            model, report = self._load(kind, self.folder(), output_loading_info=True, **options)
        return model, sorted(report["missing_keys"])

    def whole_model(self, kind: Any, **options: Any) -> Any:
        model, missing = self.model(kind, **options)
        if missing:
            raise self._refusal(f"it lacks weights, such as {missing[0]}")
        return model

    def tokenizer(self) -> Any:
        import transformers

        with self.loading():
            return self._load(transformers.AutoTokenizer, self.folder(*_TOKENIZER_FILES))

    def processor(self, kind: Any, has_tokenizer: bool = True, **options: Any) -> Any:
        with self.loading():
            if has_tokenizer:
                self.folder(*_TOKENIZER_FILES)
            return self._load(kind, self.folder(*_PROCESSOR_FILES), **options)

    def folder(self, *any_of: str) -> Path:
        """Its folder on this machine, with the config, and one of these files if it has any."""
        if self.is_folder:
            return Path(self.name)
        from dvcray.runtime import downloads

        with self.loading():
            if any_of:
                downloads.require_any(self.name, self.revision, any_of)
            return downloads.config_file(self.name, self.revision).parent

    @contextmanager
    def loading(self) -> Iterator[None]:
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
            raise self._refusal(str(error).strip().partition("\n")[0][:300]) from error

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.name}: cannot be used as {self.role}: {cause}")

    @staticmethod
    def _load(kind: Any, folder: Path, **options: Any) -> Any:
        return kind.from_pretrained(str(folder), trust_remote_code=False, **options)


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
