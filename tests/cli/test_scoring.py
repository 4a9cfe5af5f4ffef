import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dvcray.cli.main import app
from dvcray.metrics.scorer import SCORE_NAMES

EDGE = Path(__file__).parents[1] / "metrics" / "data" / "edge"
PREDICTIONS = EDGE / "predictions.json"
REFERENCES = sorted(EDGE.glob("references_*"))
PARAGRAPHS = sorted(EDGE.glob("paragraphs_*"))


def printed(*arguments):
    result = CliRunner().invoke(app, [str(word) for word in arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def rows_of(table):
    return {line.split()[0]: line.split()[1:] for line in table.splitlines() if line}


def test_evaluate_prints_one_document_with_no_java_and_no_heavy_imports(run_cli):
    environment = os.environ | {"PATH": "", "PYTHONPROFILEIMPORTTIME": "1"}
    arguments = [PREDICTIONS, *REFERENCES, "--paragraphs", *PARAGRAPHS, "--json"]
    result = run_cli("evaluate", *arguments, env=environment)
    document = json.loads(result.stdout)
    assert document["videos"] == {"references": 13, "scored": 12, "missing": 1}
    assert tuple(document["scores"]) == SCORE_NAMES
    assert document["scores"]["paragraph_cider"] == pytest.approx(455.386817)
    assert "references:2@" in document["signature"]
    assert "video 'v_nooverlap', event 3" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "ray", "mlflow", "pycocoevalcap"}


def test_bad_input_is_one_message_and_status_2(run_cli):
    result = run_cli("evaluate", REFERENCES[0], PREDICTIONS)
    assert (result.returncode, result.stdout) == (2, "")
    [message] = result.stderr.splitlines()
    assert "references_1.json: no 'results'" in message


def test_the_table_shows_each_score_at_each_threshold():
    rows = rows_of(printed("evaluate", PREDICTIONS, *REFERENCES, "--toolkit", 2021))
    assert rows["meteor"] == ["39.17", "38.30", "39.33", "40.64", "38.40"]
    assert rows["soda_c"] == ["36.01"]
    assert " ".join(rows["videos"]) == "12 of 13 scored, 1 missing"


def test_intervals_come_on_request():
    arguments = ["evaluate", PREDICTIONS, *REFERENCES, "--intervals", "--resamples", 100]
    interval = json.loads(printed(*arguments, "--json"))["intervals"]["soda_c"]
    assert interval["low"] < 36.01 < interval["high"]
    shown = ["36.01", f"{interval['low']:.2f}", "to", f"{interval['high']:.2f}"]
    assert rows_of(printed(*arguments))["soda_c"] == shown


def test_compare_marks_real_differences(tmp_path):
    ids = json.loads(PREDICTIONS.read_bytes())["results"]
    silent = tmp_path / "silent.json"
    silent.write_text(json.dumps({"results": {key: [] for key in ids}}))
    arguments = ["compare", PREDICTIONS, silent, *REFERENCES, "--resamples", 100]
    row = rows_of(printed(*arguments))["meteor"]
    assert (row[:3], row[-1]) == (["37.93", "0.00", "-37.93"], "*")
    change = json.loads(printed(*arguments, "--json"))["differences"]["meteor"]
    assert change["low"] < change["difference"] < change["high"] < 0


def test_the_blind_row_comes_on_request():
    arguments = ["evaluate", PREDICTIONS, *REFERENCES]
    assert "blind" not in printed(*arguments)
    arguments += ["--blind-from", REFERENCES[0]]
    blind = json.loads(printed(*arguments, "--json"))["blind"]
    [row, says] = [line for line in printed(*arguments).splitlines() if line.startswith("blind")]
    assert f"SODA_c {blind['scores']['soda_c']:5.2f}" in row
    assert blind["sentence"] in says
