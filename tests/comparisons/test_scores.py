"""Comparisons of given scores: reading them, and the tables and plots that come of them."""

import csv
import json
import os
import subprocess
import sys

import pandas
import pytest

import scrimmage
from scrimmage import ScrimmageError

CLEAN = "algo,env,seed,score\na,e,0,1.5\na,e,1,1200.25\nb,e,0,-3\nb,e,1,4\n"


def rows(**cells):
    """`a_e=[1, 2]` gives algorithm a two seeds on e."""
    return [
        dict(zip(("algo", "env"), cell.split("_"), strict=True), seed=seed, score=score)
        for cell, scores in cells.items()
        for seed, score in enumerate(scores)
    ]


@pytest.fixture
def read(tmp_path):
    def compare(text, encoding="utf-8"):
        (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
        return scrimmage.compare_scores(tmp_path / "scores.csv", normalize="none")

    return compare


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Final scores,,,\n\n" + CLEAN.replace("\nb", "\n,,,\nb") + ",,,\n",
        CLEAN.replace(",", "\t").replace("algo", "Algorithm").replace("-3", "\N{MINUS SIGN}3"),
        CLEAN.replace("1200.25", '"1,200.25"').replace(",1,", ", 1.0 ,"),
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_as_a_clean_one(read, text):
    clean = read(CLEAN)
    assert [algorithm.mean for algorithm in clean.algorithms] == [600.875, 0.5]
    assert read(text) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "a,e,1,7\n", "line 6: a on e with seed 1 is a duplicate of line 3"),
        (CLEAN.replace("-3", "NaN"), "line 4: the score 'NaN' is not a finite number"),
        (CLEAN.replace("b,e,1", "B,e,1"), "line 5: the algo 'B' is spelled 'b' on line 4"),
        (CLEAN.replace("-3", ""), "line 4: it has no score"),
        (CLEAN.replace("1.5", "1,5"), "line 2: it has more cells than the header"),
        ("algo;env;seed;score\na;e;0;1,234\n", "line 2: the mark in 1,234 could be decimal"),
        ("name,value\n", "has 0 rows"),
    ],
)
def test_a_bad_line_is_named(read, text, message):
    with pytest.raises(ScrimmageError, match=message):
        read(text)


def test_a_json_file_is_refused_as_such(tmp_path):
    (source := tmp_path / "scores.json").write_text('{"a": {"e": [1, 2, 3]}}')
    with pytest.raises(ScrimmageError, match="is JSON, which is not read"):
        scrimmage.compare_scores(source)


def test_an_accent_is_one_letter_however_it_is_saved(read):
    result = read(CLEAN.replace("a,e,0", "\xe9,e,0").replace("a,e,1", "e\u0301,e,1"))
    assert (result.algorithms[0].algorithm, result.algorithms[0].mean) == ("\xe9", 600.875)


def test_a_terminal_that_lacks_a_letter_still_gets_the_table(tmp_path):
    (source := tmp_path / "scores.csv").write_text(CLEAN.replace("\na,", "\n\xe9,"), "utf-8")
    command = [sys.executable, "-m", "scrimmage", "compare", "--scores", source]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"\n\\xe9 " in printed


def test_missing_cells_and_uneven_seeds_are_named():
    result = scrimmage.compare_scores(rows(a_x=[1, 2, 3], a_y=[5, 6, 7], b_x=[0, 4]))
    assert result.envs == ["x"] and [len(a.envs) for a in result.algorithms] == [2, 1]
    assert [tuple(m.values()) for m in result.missing] == [("b", "x", "2"), ("b", "y", None)]
    text = " ".join(result.warnings)
    assert "b on x seed 2, b on y" in text and "lacks: y" in text and "b on x (2)" in text


def test_one_seed_gives_no_interval_and_says_why():
    result = scrimmage.compare_scores(rows(a_x=[1], b_x=[0, 4]))
    assert {a.algorithm: a.iqm_ci95 is None for a in result.algorithms} == {"a": True, "b": False}
    assert result.improvements[0].ci95 is None
    assert "no interval: a on x" in result.warnings[-1]


@pytest.mark.parametrize("normalize", ["minmax", "none", {"x": (0, 10)}, {"x": (10, 0)}])
def test_lower_can_be_better(normalize):
    scores = rows(a_x=[5, 6], b_x=[1, 2])
    result = scrimmage.compare_scores(scores, normalize=normalize, lower_is_better=True)
    assert [a.algorithm for a in result.algorithms] == ["b", "a"]
    assert (result.improvements[0].algorithm, result.improvements[0].probability) == ("b", 1)


def test_scores_are_normalised_by_atari_or_by_a_file(tmp_path):
    scores = [{"algo": "a", "env": "ALE/Pong-v5", "seed": 0, "score": 14.6}]
    assert scrimmage.compare_scores(scores, normalize="atari").algorithms[0].iqm == pytest.approx(1)
    (bounds := tmp_path / "bounds.csv").write_text("env,low,high\nALE/Pong-v5,0,29.2\n")
    assert scrimmage.compare_scores(scores, normalize=bounds).algorithms[0].iqm == 0.5
    with pytest.raises(ScrimmageError, match="scores higher than random"):
        scrimmage.compare_scores(scores, normalize="atari", lower_is_better=True)
    with pytest.raises(ScrimmageError, match="no random and human scores for x"):
        scrimmage.compare_scores(rows(a_x=[1]), normalize="atari")


def test_curves_interpolate_within_the_steps_that_all_seeds_cover():
    points = [(0, 0, 0), (0, 100, 10), (1, 50, 1), (1, 200, 4)]
    scores = [{"algo": "a", "env": "x", "seed": s, "step": t, "score": v} for s, t, v in points]
    (algorithm,) = scrimmage.compare_scores(scores, curves=True).algorithms
    assert (algorithm.env_curves["x"].x, algorithm.env_curves["x"].y) == ([50, 100], [3, 6])
    assert algorithm.envs[0].mean_return == 7


def test_a_curve_has_every_saved_step_and_a_run_that_ends_early_is_named():
    scores = [
        {"algo": algo, "env": "x", "seed": "s", "step": step, "score": step}
        for algo, steps in (("a", 120), ("b", 115), ("c", 60))
        for step in range(1, steps + 1)
    ]
    result = scrimmage.compare_scores(scores, curves=True)
    assert result.algorithms[0].env_curves["x"].y == list(range(1, 121))
    assert any(text.endswith("than others: c on x seed s (60 of 120).") for text in result.warnings)


def test_every_format_holds_the_figures_and_keeps_names_as_text(cli, tmp_path):
    name = r"=a_b|$\x{&%"
    (source := tmp_path / "scores.csv").write_text(CLEAN.replace("\na,", f"\n{name},"))
    files = {
        s: tmp_path / f"out.{s}" for s in ("md", "tex", "csv", "parquet", "json", "pdf", "svg")
    }
    flags = [f"--{'plot' if s in ('pdf', 'svg') else 'out'}={path}" for s, path in files.items()]
    ran = cli("compare", "--scores", source, "--normalize", "none", *flags)
    assert ran.exit_code == 0 and name in ran.stdout
    assert r"| =a\_b\|\$\\x{\&% |" in files["md"].read_text()
    assert r"=a\_b\textbar{}\$\textbackslash{}x\{\&\% &" in files["tex"].read_text()
    first = next(csv.DictReader(files["csv"].read_text().splitlines()))
    assert (first["algorithm"], first["statistic"], first["value"]) == (
        f"'{name}",
        "iqm",
        "600.875",
    )
    assert pandas.read_parquet(files["parquet"]).algorithm[0] == name
    assert json.loads(files["json"].read_text())["algorithms"][0]["iqm"] == 600.875
    assert b"/Type3" not in files["pdf"].read_bytes() and b"<svg" in files["svg"].read_bytes()


def test_the_gateway_compares_scores_and_serves_the_files(client, http):
    scores = [{"algorithm": row.pop("algo")} | row for row in rows(a_x=[1, 2], b_x=[0, 4])]
    done = client.wait(http("POST", "/v1/comparisons", {"scores": scores}).json)
    assert done.algorithms == scrimmage.compare_scores(scores).algorithms
    assert http("GET", f"/v1/comparisons/{done.id}/table?format=tex").text == done.to_latex()
    assert "<svg" in http("GET", f"/v1/comparisons/{done.id}/plot?format=svg&panel=intervals").text
    assert http("GET", f"/v1/comparisons/{done.id}/plot?panel=curves").status == 409
    twice = http("POST", "/v1/comparisons", {"scores": scores + scores[:1]})
    assert "Score 4 repeats score 0" in twice.text
