"""The outcome of one of `doctor`'s checks, and the remedies for the usual failures."""

from collections.abc import Callable
from dataclasses import dataclass

_REMEDIES = {
    "C compiler": "Set TORCH_DISABLE_NATIVE_JIT=1 on every node, or install gcc",
    "driver on your system is too old": "Upgrade NVIDIA's driver, or install torch's cu126 build",
    "no kernel image": "This torch lacks kernels for the GPU; a V100 needs its cu126 build",
    "out of memory": "Another process may hold the GPU; see nvidia-smi",
}


@dataclass(frozen=True)
class Check:
    place: str
    name: str
    passed: bool
    detail: str
    remedy: str | None = None

    def __str__(self) -> str:
        line = f"{'ok  ' if self.passed else 'FAIL'}  {self.place}: {self.name}: {self.detail}"
        return line if self.passed else f"{line}\n      {self.remedy}"


def run_check(place: str, name: str, check: Callable[[], str], remedy: str) -> Check:
    """Runs something that returns what it found. Any exception is a failure, and not a crash."""
    try:
        return Check(place, name, True, check())
    except Exception as error:
        text = " ".join(str(error).split()) or type(error).__name__
        known = (advice for words, advice in _REMEDIES.items() if words in text)
        return Check(place, name, False, text[:400], next(known, remedy))
