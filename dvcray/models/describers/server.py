"""Describes frames through an OpenAI-compatible server, such as vLLM's or Ollama's."""

import base64
import io
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import requests
from PIL import Image
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from dvcray.errors import InputError
from dvcray.models.describers.config import DescriberConfig
from dvcray.models.describers.interface import Candidate, Clip, Describer
from dvcray.models.describers.sentences import first_sentence
from dvcray.models.spec import ModelInputs
from dvcray.video.sampling import Pixels

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_KEY_VARIABLE = "DVCRAY_API_KEY"
_ALLOWED_SERVER = "DVCRAY_ALLOW_SERVER"
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_STATUSES_OF_ONE_REQUEST = (400, 413, 422)
# A chat server cannot be stopped at a sentence's end, nor be given the answer's first words.
_FORM = "Reply with one short sentence that says who or what is there, and what they do."
_SPARE_TOKENS = 60


class ServerDescriber(Describer[DescriberConfig]):
    needs_device = False

    def __init__(self, config: DescriberConfig, inputs: ModelInputs) -> None:
        super().__init__(config, inputs)
        url = str(config.server.url).rstrip("/")
        # A stored model may come from anyone, and a config is the user's own.
        if inputs.folder and os.environ.get(_ALLOWED_SERVER, "").rstrip("/") != url:
            raise InputError(
                f"this model sends frames, and any speech or key, to {config.server.url!r:.200}. "
                f"To allow that, set {_ALLOWED_SERVER} to that address"
            )
        self._url = f"{url}/chat/completions"

    def batch_size(self, device: str) -> int:
        return 4 * self.config.server.concurrency

    def load(self, hardware: object) -> None:
        """Reads the key on the node that asks, so that it is never sent between processes."""
        server = self.config.server
        self._key = os.environ.get(_KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{_KEY_VARIABLE} holds characters that no key has")
        retries = Retry(
            server.retries,
            allowed_methods=["POST"],
            status_forcelist=_PASSING_STATUSES,
            backoff_factor=1,
            raise_on_status=False,
            retry_after_max=int(server.timeout_seconds) + 1,
        )
        self._session = requests.Session()
        # Frames that are meant for this machine must not go to a proxy.
        self._session.trust_env = not _LOOPBACK.fullmatch(urlsplit(self._url).hostname or "")
        self._session.mount(self._url, HTTPAdapter(1, server.concurrency, retries))
        if self._key:
            self._session.headers["Authorization"] = f"Bearer {self._key}"

    def describe(self, clips: Sequence[Clip]) -> list[list[Candidate] | str]:
        """Gives each clip's sentence, or the reason why the server would not describe it."""
        with ThreadPoolExecutor(self.config.server.concurrency) as pool:
            return list(pool.map(self._ask, clips))

    def _ask(self, clip: Clip) -> list[Candidate] | str:
        config, said = self.config, clip.speech
        content: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": _as_data_url(frame)}}
            for frame in clip.pixels
        ]
        narration = f"Narration: {said}\n" if said else ""
        content.append({"type": "text", "text": f"{narration}{config.question} {_FORM}"})
        request: dict[str, Any] = {
            "model": config.name,
            "messages": [{"role": "user", "content": content}],
            "temperature": 0,
            "max_tokens": config.max_tokens + _SPARE_TOKENS,
        }
        try:
            # A redirection would send the frames to a place that the user has not named.
            reply = self._session.post(
                self._url,
                json=request,
                timeout=config.server.timeout_seconds,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            tries = config.server.retries + 1
            raise self._error(f"no answer after {tries} tries: {error}") from None
        if reply.status_code != 200:
            advice = f"; check {_KEY_VARIABLE}" * (reply.status_code in (401, 403))
            refusal = self._error(f"status {reply.status_code}{advice}: {reply.text}")
            if reply.status_code in _STATUSES_OF_ONE_REQUEST:
                return str(refusal)
            raise refusal
        try:
            sentence = first_sentence(reply.json()["choices"][0]["message"]["content"])
        except (ValueError, LookupError, TypeError):
            sentence = ""
        if not sentence:
            return str(self._error(f"its answer holds no sentence: {reply.text}"))
        return [Candidate(sentence, None)]

    def _error(self, cause: str) -> InputError:
        """Some servers repeat the key in their errors."""
        cause = cause.replace(self._key, "[the key]") if self._key else cause
        return InputError(f"{self._url}: {' '.join(cause[:400].split())}")


def _as_data_url(frame: Pixels) -> str:
    Image.fromarray(frame).save(picture := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
