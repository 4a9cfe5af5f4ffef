import json
import re

import pytest
from typer.testing import CliRunner

import dvcray
from dvcray import InputError
from dvcray.annotations.files import read_annotations
from dvcray.cli.main import app
from dvcray.metrics.blind import BlindBaseline
from dvcray.metrics.results import Difference
from dvcray.metrics.scorer import Scorer
from dvcray.tracking.aliases import Alias
from dvcray.tracking.decisions import Evidence, weigh
from dvcray.tracking.store import connect
from tests.local import without_ray
from tests.toy_set import NO_DROPOUT, TINY_MODEL, ToySet

POOR, GOOD = 1, 2


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """Registers a poor and a good version of `judged`."""
    toy = ToySet.make(tmp_path_factory.mktemp("toy"), train=24, test=12)
    for epochs in (1, 25):
        changes = {"name": "judged", "data.test": toy.folder / "test.json"}
        changes |= {"trainer.epochs": epochs, "trainer.validate_every": epochs}
        with without_ray():
            dvcray.train("small/pdvc", toy.overrides(NO_DROPOUT | changes))
    return toy


def holder(alias):
    return connect().get_registered_model("judged").aliases.get(alias)


def test_the_better_version_is_promoted_and_the_worse_refused(toy, no_ray, run_cli):
    first = dvcray.promote("judged", POOR, force=True)
    assert (first.outcome, first.rival, first.evidence.num_videos) == ("promoted", None, 12)
    assert not first.evidence.warnings

    assert dvcray.promote("judged", GOOD, minimum=999).outcome == "refused"
    assert dvcray.promote("judged", GOOD, dry_run=True).outcome == "promoted"
    assert holder("champion") == POOR
    better = dvcray.promote("judged", GOOD)
    assert better.evidence.rival_score == pytest.approx(first.evidence.score)
    assert better.evidence.gain.difference == pytest.approx(
        better.evidence.score - first.evidence.score
    )
    assert dvcray.promote("judged", GOOD).outcome == "unchanged"
    recorded = Alias("judged", "champion").decisions(GOOD)
    assert [decision["outcome"] for decision in recorded] == ["refused", "promoted"]
    assert recorded[-1] == json.loads(json.dumps(better.to_json()))

    worse = dvcray.promote("judged", POOR, references=toy.folder / "val.json", metric="cider")
    assert (worse.outcome, holder("champion")) == ("refused", GOOD)
    assert "version 1 was selected on 5 of these 5 videos" in worse.evidence.warnings[0]
    options = ["--version", POOR, "--references", toy.folder / "val.json", "--metric", "cider"]
    done = run_cli("promote", "judged", *options)
    assert (done.returncode, done.stdout) == (3, f"{worse}\n")
    assert (
        CliRunner().invoke(app, ["promote", "judged", *map(str, options), "--force"]).exit_code == 0
    )
    assert holder("champion") == POOR


def test_a_first_champion_must_beat_the_blind_baseline(toy, no_ray):
    options = ["promote", "judged", "--version", str(POOR), "--alias", "first", "--json"]
    done = CliRunner().invoke(app, options)
    poor = json.loads(done.stdout)
    assert (done.exit_code, poor["outcome"], holder("first")) == (3, "refused", None)

    references = read_annotations(toy.folder / "test.json")
    baseline = BlindBaseline.fit(list(read_annotations(toy.folder / "train.json").values()))
    scorer = Scorer([references])
    said = {key: baseline.caption(video) for key, video in references.items()}
    scores = scorer.aggregate(scorer.statistics(said)).scores
    blind = scores["meteor"] + scores["soda_c"]
    assert poor["evidence"]["score"] < poor["evidence"]["blind_score"] == pytest.approx(blind)
    assert f"no better than the {blind:.2f} of a blind baseline" in poor["reason"]

    given = {"references": toy.folder / "test.json", "features": toy.table}
    good = dvcray.promote("judged", GOOD, alias="first", dry_run=True, **given)
    assert (good.outcome, good.forced) == ("promoted", False)
    assert good.evidence.score > good.evidence.blind_score == pytest.approx(blind)


@pytest.mark.parametrize("has_champion", [False, True])
def test_a_promotion_takes_five_videos_that_people_labelled(toy, no_ray, tmp_path, has_champion):
    alias, file = f"few-{has_champion}", tmp_path / "references.json"
    if has_champion:
        connect().set_registered_model_alias("judged", alias, POOR)

    def promote(num_reviewed, *flags):
        labels = toy.labels("test")
        for video in list(labels.values())[num_reviewed:]:
            video["model_labelled"] = True
        file.write_text(json.dumps(labels))
        options = ["--version", str(GOOD), "--alias", alias, "--references", str(file), "--json"]
        done = CliRunner().invoke(app, ["promote", "judged", *options, *flags])
        return done.exit_code, json.loads(done.stdout)

    assert promote(5, "--dry-run")[1]["evidence"]["num_videos"] == 5
    status, decision = promote(4)
    assert (status, decision["outcome"]) == (3, "refused")
    assert re.fullmatch("it takes 5 held-out videos .*, and it has 4", decision["reason"])
    assert holder(alias) != GOOD
    assert (promote(4, "--force")[0], holder(alias)) == (0, GOOD)


def test_pretrained_is_the_first_champion_with_labels_or_without(footage, no_ray, tmp_path):
    (one := tmp_path / "one.json").write_text(json.dumps({"val0": footage.labels("val")["val0"]}))
    plain = footage.tiny | {"name": "unlearnt", "trainer.precision": "float32"}
    labelled = {"data.features": footage / "table", "data.val": one}
    dvcray.train("pretrained", plain)
    dvcray.train("pretrained", plain | labelled)
    with pytest.raises(InputError, match="saved without labels"):
        dvcray.promote("unlearnt", 1, minimum=1)
    bare, scored = dvcray.promote("unlearnt", 1), dvcray.promote("unlearnt", 2, alias="other")
    assert (bare.outcome, bare.forced, bare.evidence) == ("promoted", False, None)
    assert dvcray.inspect("models:/unlearnt@champion")["type"] == "pretrained"
    assert (scored.outcome, scored.evidence.num_videos) == ("promoted", 1)

    finder = dvcray.train("small/pdvc", TINY_MODEL | footage.data | {"name": "unlearnt-finder"})
    dvcray.train("pretrained", plain | labelled | {"segmenter": finder.model_uri})
    assert dvcray.promote("unlearnt", 3, alias="learnt").outcome == "refused"
    learnt = dvcray.promote("unlearnt", 3, alias="learnt", references=footage / "val.json")
    assert learnt.outcome == "refused"
    assert learnt.evidence.blind_score > learnt.evidence.score


def test_rollback_walks_back_through_the_holders(toy):
    connect().set_registered_model_alias("judged", "staging", POOR)
    for version in (GOOD, POOR):
        forced = dvcray.promote("judged", version, alias="staging", features="absent", force=True)
        assert (forced.forced, forced.evidence) == (True, None)
    assert dvcray.rollback("judged", alias="staging", dry_run=True).version == GOOD
    assert holder("staging") == POOR
    for version in (GOOD, POOR):
        assert dvcray.rollback("judged", alias="staging").version == holder("staging") == version
    with pytest.raises(InputError, match="no earlier holder"):
        dvcray.rollback("judged", alias="staging")
    again = dvcray.promote("judged", GOOD, alias="staging")
    assert (again.outcome, holder("staging")) == ("refused", POOR)
    assert "it was rolled back" in again.reason


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "nobody"}, "the model 'nobody'"),
        ({"version": 9}, "version 9 of 'judged'"),
        ({"alias": "latest"}, "is reserved"),
        ({"alias": "a b"}, "Invalid alias"),
        ({"metric": "beauty"}, "'beauty' is not one of"),
        ({"minimum": float("nan")}, "must be a number"),
    ],
)
def test_bad_requests_are_refused_before_any_scoring(toy, changes, cause):
    with pytest.raises(InputError, match=cause):
        dvcray.promote(**{"name": "judged", "version": GOOD, "alias": "new"} | changes)


def test_an_alias_that_moved_during_the_scoring_is_left_alone(toy):
    connect().set_registered_model_alias("judged", "raced", POOR)
    with pytest.raises(InputError, match="moved in the meantime"):
        Alias("judged", "raced").move([], [GOOD])


@pytest.mark.parametrize(
    ("low", "minimum", "earned"),
    [(0.1, None, True), (0, None, False), (0.1, 12, True), (0.1, 13, False)],
)
def test_a_gain_must_be_beyond_chance_and_reach_the_minimum(low, minimum, earned):
    evidence = Evidence("meteor", "", "", 50, 12.0, 10.0, Difference(2.0, low, 4.0, 0.04))
    assert weigh(evidence, 1, minimum)[0] == earned
