"""Draws docs/labels.png from the table under "With few labels" in docs/results.md."""

from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SCORES = ("METEOR", "CIDEr", "SODA_c", "F1")
CURVES = {"pretrained": "small/writer"}


def main():
    section = (DOCS / "results.md").read_text().split("## With few labels")[1].split("\n#")[0]
    points = defaultdict(list)
    for line in [line for line in section.splitlines() if line.startswith("|")][2:]:
        model, *cells = (cell.strip(" `") for cell in line.split("|")[1:7])
        points[CURVES.get(model, model)].append([float(cell.split()[0]) for cell in cells])
    figure = Figure((11, 2.9), layout="constrained")
    for column, (axes, score) in enumerate(zip(figure.subplots(1, 4), SCORES, strict=True), 1):
        for model, rows in points.items():
            counts, values = ([row[index] for row in rows] for index in (0, column))
            axes.plot(
                counts,
                values,
                "o-",
                label=model.replace("small/writer", "pretrained, then small/writer"),
            )
        axes.set(title=score, xlabel="labelled videos", xticks=[0, 10, 30, 60], ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(DOCS / "labels.png", dpi=90)


if __name__ == "__main__":
    main()
