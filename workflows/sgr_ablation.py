"""What does each part of SGR add? The paper's ablations, on any data set.

    python workflows/sgr_ablation.py small/sgr \\
        data.features=TABLE data.train=train.json data.val=val.json

The first phase is trained once for all rows, and the second once for all advantages. Further
`key=value` arguments work as they do for `dvcray train`, and the same command resumes.
"""

import argparse
from collections.abc import Iterator, Sequence

import dvcray

SCORES = {"bleu_4": "BLEU-4", "meteor": "METEOR", "cider": "CIDEr", "soda_c": "SODA_c", "f1": "F1"}
ADVANTAGES = {
    "both": "the paper's advantage",
    "sentence": "sentence advantage alone",
    "paragraph": "paragraph advantage alone",
    "self_critical": "self-critical advantage alone",
}


def ablate(config: str, overrides: Sequence[str]) -> Iterator[tuple[str, list[float]]]:
    def train(name: str, *changes: str) -> tuple[str, dict[str, float]]:
        result = dvcray.train(
            config, [*overrides, "model.stop_after=full", *changes, f"name=sgr-{name}"]
        )
        return f"start_from={result.model_uri}", result.scores

    def row(scores: dict[str, float], suffix: str = "") -> list[float]:
        return [scores[name + suffix] for name in SCORES]

    from_sketch, _ = train("sketch", "model.stop_after=ground")
    from_taught, taught = train("taught", from_sketch, "model.reinforce.epochs=0")
    _, full = train("full", from_taught)
    yield "stop after grounding", row(full, "_after_ground")
    yield "stop after refining the captions", row(full, "_after_refine")
    yield "in full", row(full)
    yield "no policy gradient", row(taught)
    for kind in ADVANTAGES:
        _, scores = train(f"{kind}-advantage", from_taught, f"model.reinforce.advantage={kind}")
        yield ADVANTAGES[kind], row(scores)
    for path in ("sentence", "segment"):
        _, scores = train(f"{path}-path", from_sketch, f"model.refine.paths={path}")
        yield f"{path} path alone", row(scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", help="an SGR config")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    with dvcray.program():
        rows = list(ablate(arguments.config, arguments.overrides))
    print(f"| {'':32} |", *(f"{label:>6} |" for label in SCORES.values()))
    print(f"| {'-' * 32} |", *["-----: |"] * len(SCORES))
    for title, values in rows:
        print(f"| {title:32} |", *(f"{value:6.2f} |" for value in values))
