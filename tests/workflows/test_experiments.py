"""The two papers' experiments, at a tiny size."""

import runpy
import sys
from contextlib import nullcontext

import pytest

import dvcray
from tests.toy_set import TINY_TUNER


@pytest.fixture
def table_of(no_ray, monkeypatch, capsys):
    def run(workflow, config, overrides):
        monkeypatch.setattr(sys, "argv", ["", config, *(f"{k}={v}" for k, v in overrides.items())])
        # It would take over this process's signals and stderr.
        monkeypatch.setitem(vars(dvcray), "program", nullcontext)
        runpy.run_module(f"workflows.{workflow}", run_name="__main__")
        header, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]]
            for line in capsys.readouterr().out.splitlines()
        )
        return [dict(zip(header, row, strict=True)) for row in rows]

    return run


def test_semantic_alignment_ranks_each_tuner_beside_none(toy, table_of):
    tuner = {f"tuner.{key}": value for key, value in TINY_TUNER.items()}
    tuner |= {"tuner.model.text_encoder": toy.text_encoder, "tuner.trainer.epochs": 1}
    changes = tuner | {"trainer.epochs": 1, "sweep.seeds": "[1, 2]"}
    rows = table_of("semantic_alignment", "small/sweep-tuners", toy.overrides(changes))
    assert {row["variant"] for row in rows} >= {"no tuner", "linear", "conv2"}
    assert [row["outcome"] for row in rows] == ["finished"] * 6
    assert all("±" in row["METEOR"] for row in rows)
    assert len({row["SODA_c"] for row in rows}) > 1


def test_the_sgr_ablation_trains_the_first_phase_once(toy, table_of):
    changes = {"storage": toy.folder / "runs", "model.refine.epochs": 1}
    changes |= {"model.reinforce.epochs": 1}
    rows = table_of("sgr_ablation", "small/sgr", toy.sgr_overrides(changes))
    f1 = {row[""]: float(row["F1"]) for row in rows}
    assert len(f1) == 10
    assert f1["stop after grounding"] == f1["stop after refining the captions"] > 0
    assert len({file.parent for file in toy.folder.glob("runs/*/1/checkpoints/sketch-*")}) == 1
