"""Results as files: the HTML report, LaTeX, and `--out` on every command."""

import hashlib
import html
import json
import pickle
import re
import shutil
import subprocess

import numpy as np
import pyarrow.parquet
import pytest
import safetensors.numpy

import scrimmage
from scrimmage.shared.reports.provenance import client_call
from scrimmage.shared.reports.redaction import Redactor, redacted_arguments
from tests.conftest import required

SECRET = "hunter2-Xq9"


def checkpoint(path, seed):
    weight = np.random.default_rng(seed).normal(size=(2, 4)).astype(np.float32)
    tensors = {"0.weight": weight, "0.bias": np.zeros(2, np.float32)}
    safetensors.numpy.save_file(tensors, path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def words(path):
    return html.unescape(re.sub("<[^>]*>", " ", path.read_text()))


def scores(*names):
    return [
        {"algo": name, "env": "maze", "seed": seed, "score": index + seed / 10}
        for index, name in enumerate(names)
        for seed in range(4)
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"--url http://me:{SECRET}@host/v1",
        f"--url http://host:8000/?access_token={SECRET}",
        f"m=gpt@https://host/v1?code={SECRET}",
        f"bot:remote(depth=3,api_key={SECRET})",
        f'bot:remote(password="a b,{SECRET}",depth=3)',
        f'bot:remote(token="a\\"{SECRET}")',
        f"env_args={{'apiKey': '{SECRET}'}}",
        json.dumps(f'bot:remote(key="{SECRET}")'),
        f'{{"headers":{{"Authorization":"Bearer {SECRET}"}}}}',
        repr(f"""bot:remote(key='{SECRET}',style="bold")"""),
        f"bot:remote(auth=['me','{SECRET}'])",
        f"bot:remote(secret_value={SECRET})",
        f"bot:remote(password_db={SECRET})",
        f"bot:remote(openaiKey={SECRET})",
        f"bot:remote(api_keys={SECRET})",
        f"--url http://me:a/{SECRET}@host",
        f"header=X-Api-Key: {SECRET}",
        f"command=simulator --token {SECRET}",
    ],
)
def test_a_secret_is_hidden_in_its_place(text):
    assert SECRET not in Redactor()(text)


def test_secrets_are_traced_from_settings_variables_and_flags(monkeypatch):
    monkeypatch.setenv("SCRIMMAGE_KEY_JUDGE", "from-a-variable")
    redact = Redactor({"sweep": {"api_key": [SECRET]}}, "http://me:in-a-url@host")
    assert redact(f"{SECRET}, from-a-variable, in-a-url") == "***, ***, ***"
    given = ["--token", "a b", "--token=c d", "--env-arg", "password=e f", "--max-tokens", "5"]
    hidden = ["--token", "***", "--token=***", "--env-arg", "password=***", "--max-tokens", "5"]
    assert redacted_arguments(given) == hidden
    assert redacted_arguments(["bot:a(key='k')"]) == ["bot:a(key='***')"]
    harmless = "llm:m(max_tokens=64) bot:monkey(depth=3) http://host/v1 runs/key/model.zip"
    harmless += " basic training_run --max-tokens 500000 http://host:80/models/a@b"
    assert redact(harmless) == harmless


@pytest.mark.slow
def test_evaluate_writes_a_report_with_its_call_versions_and_hashes(tmp_path):
    digest = checkpoint(tmp_path / "a.safetensors", 0)
    run = scrimmage.evaluate("cartpole", tmp_path / "a.safetensors", episodes=8, seed=77)
    pickle.loads(pickle.dumps(run)).save(tmp_path / "run.html")
    text = words(tmp_path / "run.html")
    assert (
        f"scrimmage.evaluate('cartpole', '{tmp_path}/a.safetensors', episodes=8, seed=77)" in text
    )
    assert digest in text and f"numpy {np.__version__}" in text


@pytest.mark.slow
def test_a_stored_jobs_report_has_a_call_that_repeats_it(client, http, cli, tmp_path):
    digests = [checkpoint(tmp_path / f"net_{step}_steps.safetensors", step) for step in (501, 502)]
    ranking = client.rank("cartpole", tmp_path, episodes=6, seed=5)
    ranking.save(tmp_path / "own.html")
    assert cli("jobs", ranking.id, "--out", tmp_path / "shown.html").exit_code == 0
    (tmp_path / "served.html").write_text(http("GET", f"/v1/jobs/{ranking.id}/report").text)
    for name in ("own", "shown", "served"):
        text = words(tmp_path / f"{name}.html")
        assert all(digest in text for digest in digests)
        again = eval(re.search(r"client\.rank\(.*\)", text)[0], {"client": client})
        assert again.players == ranking.players


@pytest.mark.slow
def test_the_call_of_a_report_keeps_how_a_file_was_read(client, http, tmp_path):
    generator = np.random.default_rng(3)
    shapes = {"0.weight": (8, 4), "0.bias": (8,), "2.weight": (2, 8), "2.bias": (2,)}
    tensors = {name: generator.normal(size=each).astype("f4") for name, each in shapes.items()}
    path = tmp_path / "deep.safetensors"
    safetensors.numpy.save_file(tensors, path)
    ranking = client.rank("cartpole", [path, "random"], episodes=4, activation="relu")
    ranking.save(tmp_path / "own.html")
    served = http("GET", f"/v1/jobs/{ranking.id}/report").text
    for page in ((tmp_path / "own.html").read_text(), served):
        call = html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])
        assert "activation='relu'" in call
        assert eval(call, {"client": client}).players == ranking.players


def test_a_call_lists_every_checkpoint():
    names = [f"model_{step}.zip" for step in range(500)]
    call = client_call("ranking", {"env": "cartpole", "policies": names}, [])
    assert call == f"client.rank('cartpole', {names})"


@pytest.mark.parametrize(
    "command",
    [
        "run cartpole random scripted -n 4",
        "run gym:Pendulum-v1 random -n 2 --max-steps 5 --sweep g=5,10",
        "rank tictactoe random mcts:2 -n 8",
        "duel tictactoe mcts:5 random --max-games 8",
        "exploit tictactoe random",
        "train cartpole --budget 300 --population 4 --trials 2 --confirmations 10",
    ],
    ids=["run", "sweep", "rank", "duel", "exploit", "train"],
)
@pytest.mark.slow
def test_every_command_writes_every_format(cli, tmp_path, command):
    suffixes = ["html", "md", "tex", "json", "csv", "parquet"]
    flags = [word for suffix in suffixes for word in ("--out", tmp_path / f"a.{suffix}")]
    result = cli(*command.split(), *flags, "--token", SECRET)
    assert result.exit_code in (0, 3, 4), result.stderr
    page = (tmp_path / "a.html").read_text()
    assert f"scrimmage {command}" in words(tmp_path / "a.html")
    assert "<svg" in page and SECRET not in page
    assert "--sweep" not in command or "<bdi>g=10, random</bdi>" in page
    rows = pyarrow.parquet.read_table(tmp_path / "a.parquet").num_rows
    assert rows == len((tmp_path / "a.csv").read_text().splitlines()) - 1 > 0
    assert all((tmp_path / f"a.{suffix}").stat().st_size for suffix in suffixes)


@pytest.mark.slow
def test_the_latex_tables_compile_whatever_the_names(tmp_path):
    pdflatex = required(shutil.which("pdflatex"), "Install Debian's texlive-latex-base.")
    greek = "".join(map(chr, range(0x386, 0x3CF)))
    latin = "".join(map(chr, range(0xA0, 0x17F, 2)))
    names = ["TD(λ)", "Müller²", "中文 Жук 🙂", "[a]_b & 100% #1 {^~\\}", "*<|>", greek, latin]
    scrimmage.compare_scores(scores(*names)).save(tmp_path / "table.tex")
    table = (tmp_path / "table.tex").read_text()
    assert r"TD($\lambda$)" in table and r"M\"{u}ller\textsuperscript{2}" in table
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and "Missing character" not in done.stdout, done.stdout[-2000:]
