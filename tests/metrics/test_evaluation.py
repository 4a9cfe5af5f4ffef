import json

import pytest

import dvcray
from dvcray import InputError
from dvcray.metrics.scorer import SCORE_NAMES
from dvcray.training.selection import objective_of

EVENT = {"timestamp": [0, 10], "sentence": "a man chops an onion"}
VIDEO = {"duration": 10, "timestamps": [[0, 10]], "sentences": ["A man chops an onion."]}


@pytest.fixture
def write(tmp_path):
    def write(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write


@pytest.fixture
def references(write):
    return write("references.json", {"v_a": VIDEO, "v_b": VIDEO})


def test_an_untidy_file_scores_as_its_tidy_twin_without_a_warning(write, references, caplog):
    untidy = {"timestamp": ["0", "10.0"], "sentence": " A man\r\nchops an onion 🧅"}
    tidy = write("tidy.json", {"results": {"v_a": [EVENT], "v_b": []}})
    result = dvcray.evaluate(
        write("untidy.json", {"results": {"a": [untidy], "b": []}}), references
    )
    assert result == dvcray.evaluate(tidy, [references])
    assert result.scores["meteor"] == pytest.approx(50)
    assert not caplog.records


@pytest.mark.parametrize(
    ("results", "warning"),
    [
        ({"a": [EVENT]}, "lacks 1 video ('v_b') of the references' 2"),
        ({"a": [], "b": [], "c": []}, "ignoring 1 video ('c')"),
        ({"a": [], "b": [EVENT, EVENT | {"timestamp": [9, 2]}]}, "video 'b', event 2: [9, 2] ends"),
        ({"a": [EVENT] * 1001, "b": []}, "over 1,000 events in 1 video ('a')"),
        ({"a": [EVENT | {"sentence": "切洋葱"}], "b": []}, "sentences in 1 video ('a') are mostly"),
    ],
    ids=["missing", "unknown", "reversed", "crowded", "foreign"],
)
def test_what_the_scores_hide_is_warned_of(write, references, caplog, results, warning):
    dvcray.evaluate(write("predictions.json", {"results": results}), references)
    [message] = caplog.messages
    assert f"predictions.json: {warning}" in message


def test_a_reference_file_with_no_predicted_video_is_left_out_of_soda(write, references, caplog):
    predictions = write("predictions.json", {"results": {"a": [EVENT], "b": [EVENT]}})
    result = dvcray.evaluate(predictions, [references, write("other.json", {"c": VIDEO})])
    assert result.scores["soda_c"] == pytest.approx(100)
    assert "other.json: predictions.json has none of its videos" in caplog.text


def test_a_predicted_id_may_carry_its_files_extension(write, references):
    predictions = write("predictions.json", {"results": {"a.mp4": [EVENT], "b.mp4": [EVENT]}})
    assert dvcray.evaluate(predictions, references).scores["f1"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"z.mp4": [EVENT]}, r"no video in common .* \('z.mp4'\), and they have .*'v_a'"),
        ({}, "no video in common .* it has no videos"),
        ({"a": [EVENT | {"sentence": "a " * 10**5}]}, "video 'a', event 1: 200,000 characters"),
    ],
    ids=["other ids", "empty", "long"],
)
def test_predictions_that_cannot_be_scored_are_refused(write, references, results, message):
    with pytest.raises(InputError, match=f"predictions.json: {message}"):
        dvcray.evaluate(write("predictions.json", {"results": results}), references)


@pytest.mark.parametrize(
    ("paragraphs", "message"),
    [
        ([], "no videos found"),
        ({"a": VIDEO}, "video 'a': a paragraph"),
        ({"z": ""}, "no video in"),
        ({"a": "a" * 250_001}, "video 'a': 250,001 characters"),
    ],
)
def test_bad_paragraph_files_are_refused(write, references, paragraphs, message):
    predictions = write("predictions.json", {"results": {"a": [EVENT]}})
    with pytest.raises(InputError, match=f"paragraphs.json: {message}"):
        dvcray.evaluate(predictions, references, paragraphs=write("paragraphs.json", paragraphs))


def test_a_reference_file_given_twice_is_refused(write, references):
    with pytest.raises(InputError, match="given twice"):
        dvcray.evaluate(write("predictions.json", {"results": {"a": []}}), [references] * 2)


def test_compare_gives_b_minus_a_and_warns_of_unequal_coverage(write, references, caplog):
    a = write("a.json", {"results": {"a": [EVENT]}})
    b = write("b.json", {"results": {"a": [EVENT], "b": [EVENT]}})
    comparison = dvcray.compare(a, b, references, resamples=100)
    assert comparison.a == dvcray.evaluate(a, references)
    assert comparison.differences["meteor"].difference == pytest.approx(50)
    assert "only one of the two files has 1 video ('v_b')" in caplog.text


@pytest.mark.parametrize("scale", [1000, 25, 1 / 86_400])
@pytest.mark.parametrize("duration", [None, 10])
@pytest.mark.parametrize("side", ["predictions", "references"])
def test_times_in_another_unit_are_warned_of(write, caplog, side, duration, scale):
    spans = {"predictions": [1, 9], "references": [1, 9]} | {side: [scale, 9 * scale]}
    dvcray.evaluate(
        write(
            "predictions.json", {"results": {"a": [EVENT | {"timestamp": spans["predictions"]}]}}
        ),
        write(
            "references.json",
            {"a": VIDEO | {"duration": duration, "timestamps": [spans["references"]]}},
        ),
    )
    [message] = caplog.messages
    assert f"{side}.json" in message
    assert "in seconds" in message


def test_a_paragraph_past_meteors_limit_costs_only_that_score(write, caplog):
    spans = [[start, start + 1] for start in range(800)]
    sentence = "a man chops a carrot on a board"
    long = {"timestamps": spans, "sentences": [sentence] * len(spans)}
    events = [{"timestamp": span, "sentence": sentence} for span in spans]
    references = write("references.json", {"a": VIDEO, "long": long})
    predictions = write("predictions.json", {"results": {"a": [EVENT], "long": events}})
    result = dvcray.evaluate(predictions, references, intervals=True, resamples=100)
    assert list(result.scores) == [name for name in SCORE_NAMES if name != "paragraph_meteor"]
    assert result.intervals.keys() == result.scores.keys()
    for name in ("f1", "meteor", "soda_c", "paragraph_bleu_4"):
        assert result.scores[name] == pytest.approx(100)
    [message] = caplog.messages
    assert "paragraph_meteor is left out: the paragraph of video 'long'" in message
    with pytest.raises(InputError, match="choose by another score"):
        objective_of(result.scores, ["paragraph_meteor"])

    short = write("short.json", {"results": {"a": [EVENT], "long": events[:1]}})
    comparison = dvcray.compare(short, predictions, references, resamples=100)
    assert "paragraph_meteor" in comparison.a.scores
    assert comparison.differences.keys() == result.scores.keys()
