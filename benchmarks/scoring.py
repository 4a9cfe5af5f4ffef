"""The scorer against pycocoevalcap's Java tools: agreement, speed, memory and growth.

Needs `java`, and the measuring data in the folder that DVCRAY_TEST_DATA names.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dvcray.annotations.files import read_annotations
from dvcray.metrics.meteor.scoring import sentence_meteor
from dvcray.metrics.tokenizer import tokenize

DATA = Path(os.environ.get("DVCRAY_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
CASE = DATA / "scores" / "yc2-val-full"
ANNOTATIONS = {
    "YouCook2": ("youcook2/train.json", "youcook2/val.json"),
    "ActivityNet": ("activitynet/val_1.json",),
}
PAIRS_PER_SET = 10_000


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mb:.0f} MB"


def run_python(*arguments: str | Path, **environment: str) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | environment,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(map(str, arguments))} failed")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - started, cpu_seconds, _peak_mb(usage), output)


def _peak_mb(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_evaluate(case: Path, repeats: int = 5, **environment: str) -> Run:
    """The median of several runs of the whole command."""
    files = [case / "predictions.json", case / "references_1.json"]
    arguments = ["-m", "dvcray", "evaluate", *files, "--paragraphs", case / "paragraphs_1.json"]
    runs = sorted(run_python(*arguments, "--json", **environment) for _ in range(repeats))
    return runs[repeats // 2]


def sentences_by_video(files: Sequence[str]) -> list[list[str]]:
    videos = [video for file in files for video in read_annotations(DATA / file).values()]
    return [[event.sentence for event in video.events] for video in videos]


def real_pairs(files: Sequence[str]) -> list[tuple[str, str]]:
    """Distinct pairs of sentences from one video, which share far more words than random ones."""
    videos = sentences_by_video(files)
    pairs = {(a, b) for video in videos for a in video for b in video if a != b}
    return random.Random(0).sample(sorted(pairs), PAIRS_PER_SET)


def command() -> bool:
    with tempfile.TemporaryDirectory(prefix="dvcray-") as cache:
        print(f"evaluate, first run on a machine: {run_evaluate(CASE, 1, DVCRAY_CACHE=cache)}")
        ours = run_evaluate(CASE, DVCRAY_CACHE=cache)
    java = run_python("-m", "benchmarks.scoring_java", CASE)
    scores = json.loads(ours.output)["scores"]
    gap = max(abs(scores[name] - score) for name, score in json.loads(java.output).items())
    ratio = java.seconds / ours.seconds
    print(f"evaluate: {ours} (target 500 MB)\npycocoevalcap: {java}")
    print(f"{ratio:.1f} times as fast (target 10); largest difference in a score {gap:.1e}")
    return ratio >= 10 and ours.peak_mb < 500 and gap < 0.01


def growth() -> bool:
    def tenfold(videos: dict[str, Any], vary: Callable[[Any, str], Any]) -> dict[str, Any]:
        # A word of its own in each copy's sentences keeps any work from being shared.
        return {
            f"{key}-{c}": vary(videos[key], f"copy{c} ") for c in "abcdefghij" for key in videos
        }

    def load(name: str) -> Any:
        return json.loads((CASE / f"{name}.json").read_bytes())

    files = {
        "predictions": tenfold(
            load("predictions")["results"],
            lambda events, word: [e | {"sentence": word + e["sentence"]} for e in events],
        ),
        "references_1": tenfold(
            load("references_1"),
            lambda video, word: video | {"sentences": [word + s for s in video["sentences"]]},
        ),
        "paragraphs_1": tenfold(load("paragraphs_1"), lambda text, word: word + text),
    }
    runs = []
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        for num_videos in (len(files["references_1"]) // 10, len(files["references_1"])):
            kept = list(files["references_1"])[:num_videos]
            for name, videos in files.items():
                part = {key: videos[key] for key in kept}
                document = {"results": part} if name == "predictions" else part
                Path(scratch, f"{name}.json").write_text(json.dumps(document))
            runs.append(run_evaluate(Path(scratch), repeats=3))
            print(f"evaluate, {num_videos:,} videos: {runs[-1]}")
    ratio = runs[1].cpu_seconds / runs[0].cpu_seconds
    print(f"ten times the videos takes {ratio:.1f} times the CPU time (target about 10)")
    return ratio < 12


def rate() -> bool:
    sentence_meteor(["tables are loaded"], ["before the clock starts"])
    rates = []
    for name, files in ANNOTATIONS.items():
        hypotheses, references = zip(*real_pairs(files), strict=True)
        figures = []
        for size, total in ((PAIRS_PER_SET, PAIRS_PER_SET), (256, 2_560), (1, 500)):
            tokenize.cache_clear()
            started = time.process_time()
            for start in range(0, total, size):
                sentence_meteor(hypotheses[start : start + size], references[start : start + size])
            figures.append((total / (time.process_time() - started), size))
        shown = "; ".join(f"{figure:,.0f} at {size:,} a call" for figure, size in figures)
        print(f"sentence METEOR, {name}, pairs a CPU second: {shown} (target 3,000)")
        rates.append(figures[0][0])
    return min(rates) >= 3_000


def agreement() -> bool:
    from benchmarks.scoring_java import Meteor, java_meteor, java_tokens

    sentences, pairs = [], []
    for files in ANNOTATIONS.values():
        sentences += [sentence for video in sentences_by_video(files) for sentence in video]
        pairs += real_pairs(files)
    tokens = java_tokens(sentences)
    unlike = [(tokenize(s), t) for s, t in zip(sentences, tokens, strict=True) if tokenize(s) != t]
    print(f"tokens differ on {len(unlike)} of {len(sentences):,} sentences (target 0.1%)")
    for our_tokens, their_tokens in unlike[:10]:
        print(f"  ours: {our_tokens}\n  Java: {their_tokens}")

    tokens_of = dict(zip(sentences, tokens, strict=True))
    theirs = java_meteor(Meteor(), [(tokens_of[a], tokens_of[b]) for a, b in pairs])
    num_unlike = (abs(sentence_meteor(*zip(*pairs, strict=True)) - theirs) > 1e-6).sum()
    print(f"METEOR differs by over 1e-6 on {num_unlike} of {len(pairs):,} pairs (target 0.5%)")
    return len(unlike) <= 0.001 * len(sentences) and bool(num_unlike <= 0.005 * len(pairs))


def main() -> None:
    # A child's peak memory starts from its parent's, so the parts that measure it come first.
    parts = {part.__name__: part for part in (command, growth, rate, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    chosen = parser.parse_args().only or parts
    if not CASE.is_dir():
        sys.exit(f"{CASE} is absent; DVCRAY_TEST_DATA names the measuring data's folder")
    run_python("-c", "from dvcray.metrics.scorer import prepare; prepare()")
    missed = [name for name, part in parts.items() if name in chosen and not part()]
    sys.exit(f"targets missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
