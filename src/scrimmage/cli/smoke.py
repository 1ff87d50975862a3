"""`scrimmage smoke`"""

import json
from typing import Annotated

import typer

from scrimmage.cli.commands import FAILED
from scrimmage.cli.options import EnvArgument, Where, option
from scrimmage.cli.output import error_text
from scrimmage.cli.run import POLICY_HELP
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import PlayKeywords


def smoke(
    env: EnvArgument,
    opponent: Annotated[str, option(POLICY_HELP, metavar="POLICY")],
    options: PlayKeywords,
    where: Where,
    steps: Annotated[int, option("How many moves the learner makes.", min=1)] = 400,
    max_turns: Annotated[int, option("Leave an episode at this turn.", min=1)] = 200,
    timeout: Annotated[float, option("Seconds until a step counts as wedged.", min=0.001)] = 60,
) -> None:
    """Check that an environment and an opponent are fit for training.

    A masked random learner plays it live. Prints one line of JSON, and exits 0 only on a pass.
    """
    from scrimmage.client.live.audit import Audit

    try:
        with where.connect() as client:
            verdict = client.smoke(
                env, opponent, steps=steps, max_turns=max_turns, timeout=timeout, **options
            )
    except ScrimmageError as error:
        audit = Audit()
        audit.fail(error.code, error_text(error.to_json()))
        verdict = audit.verdict()
    print(json.dumps(verdict))
    if not verdict.passed:
        raise typer.Exit(FAILED)
