"""Flags and typed keywords, against the requests that they end up in."""

import dataclasses
import json
import subprocess
import sys

import pytest
import typer

from scrimmage.cli import make_app
from scrimmage.cli.options import Trackers, Where, sweep_values
from scrimmage.client.training.trainer import METHODS
from scrimmage.client.uploads import FILE_OPTIONS
from scrimmage.shared.contracts import options
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.contracts.requests.exploits import ExploitRequest
from scrimmage.shared.contracts.requests.parents import ComparisonRequest, SweepRequest
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.requests.ratings import DuelRequest, LeagueRequest, RankingRequest
from scrimmage.shared.contracts.requests.runs import RunRequest
from scrimmage.shared.contracts.requests.sessions import SessionRequest

NOT_SENT = {field.name for group in (Where, Trackers) for field in dataclasses.fields(group)}
NOT_SENT |= {"out", "plot"}


def fields(*requests):
    return {name for request in requests for name in request.model_fields}


@pytest.mark.parametrize(
    ("command", "requests", "its_own"),
    [
        ("run", [RunRequest, SweepRequest], {"render"}),
        ("rank", [RankingRequest], {"side", "watch"}),
        ("duel", [DuelRequest], {"new", "old"}),
        ("compare", [ComparisonRequest], {"pattern", "panel", "column"}),
        ("exploit", [ExploitRequest], set()),
        ("smoke", [SessionRequest], {"steps", "max_turns", "timeout"}),
        ("train", METHODS.values(), {"env", "method", "opponent", "curve"}),
    ],
)
def test_every_flag_is_a_field_of_its_request(command, requests, its_own):
    flags = {flag.name for flag in typer.main.get_command(make_app()).commands[command].params}
    assert flags - fields(*requests) - FILE_OPTIONS - NOT_SENT == its_own


@pytest.mark.parametrize(
    ("keywords", "request_model", "arguments"),
    [
        (options.RunKeywords, RunRequest, set()),
        (options.SweepKeywords, SweepRequest, {"sweep"}),
        (options.RankKeywords, RankingRequest, {"skipped"}),
        (options.DuelKeywords, DuelRequest, set()),
        (options.CompareKeywords, ComparisonRequest, {"scores", "skipped", "unmatched"}),
        (options.LeagueKeywords, LeagueRequest, {"name", "seed"}),
        (options.SessionKeywords, SessionRequest, set()),
        (options.PopulationKeywords, PopulationRequest, {"weights"}),
    ],
)
def test_the_typed_keywords_are_the_fields_of_their_request(keywords, request_model, arguments):
    wanted = fields(request_model) - {"env", "policies", "plugins"} - arguments
    assert keywords.__annotations__.keys() - FILE_OPTIONS == wanted - {"wrap"}


def test_a_request_holds_every_play_setting():
    given = {"actions": "sample", "max_steps": 7, "masks": "off", "openings": 2}
    request = RunRequest(env="connect4", policies=["random"], **given)
    assert fields(PlaySettings) <= fields(RunRequest)
    assert request.settings.model_dump(exclude_defaults=True) == given


def test_training_plays_with_masks_and_wrappers_and_its_policy_remembers_them(cli, client):
    brief = ["--budget", 60, "--max-steps", 5, "--json"]
    result = cli("train", "CartPole-v1", "--masks", "on", "--wrap", "TimeFeature", *brief)
    assert result.exit_code == 0, result.stderr
    training = json.loads(result.stdout)
    run = client.run("CartPole-v1", training["policy_id"], episodes=2)
    assert (training["masks"], run.wrap, run.status) == ("on", "TimeFeature", "done")


def test_the_flags_are_made_without_the_libraries_that_load_while_the_services_start():
    code = "import sys, scrimmage.cli; print({'pydantic', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (".5,1.5,-.25,5.,+2,1e-3", [0.5, 1.5, -0.25, 5.0, 2, 0.001]),
        ("[.5,True],[1,None]", [[0.5, True], [1, None]]),
        ("a.5,v1.,1.2.3,.5", ["a.5", "v1.", "1.2.3", 0.5]),
        ('".5,True",1', [".5,True", 1]),
    ],
)
def test_values_are_read_as_python_spells_them(typed, values):
    assert repr(sweep_values([f"g={typed}"])) == repr({"g": values})
