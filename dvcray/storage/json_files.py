"""Reads and writes JSON files, with errors that name the place."""

import json
from collections import Counter
from typing import Any

from dvcray.errors import InputError
from dvcray.storage.location import Location

MAX_JSON_BYTES = 2**30


def read_json(file: Location) -> Any:
    return parse_json(file.read_bytes(MAX_JSON_BYTES), str(file))


def parse_json(content: str | bytes, file: str) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{file}: the key {key!r} appears twice, so one would be lost")
        return mapping

    try:
        return json.loads(content, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if isinstance(content, bytes) else ""
        advice = "; if it is JSON Lines, name it .jsonl" * (
            bool(line) and error.msg == "Extra data"
        )
        place = f"{line}column {error.colno}"
        raise InputError(f"{file}: {place}: not valid JSON: {error.msg}{advice}") from None
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not UTF-8 text"
        raise InputError(f"{file}: {problem}; a JSON file is needed, saved as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{file}: not readable as JSON: {error}") from None


def write_json(file: Location, document: Any, indent: int | None = None) -> None:
    file.write_bytes(json.dumps(document, ensure_ascii=False, indent=indent).encode() + b"\n")
