"""`serve` without --redis. tests/robots has a worker that does join a data folder's stack."""

import pytest
from typer.testing import CliRunner

from scrimmage.cli import make_app


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["env"], "No stack with its own Redis servers is running"),
        (["env", "grader"], "needs --redis"),
        (["env", "--redis", "unix:///absent"], "not both"),
    ],
)
def test_a_worker_that_cannot_join_a_data_folder_says_why(arguments, cause, tmp_path):
    result = CliRunner().invoke(make_app(), ["serve", *arguments, "--data", str(tmp_path)])
    assert result.exit_code == 2 and cause in " ".join(result.stderr.split())
