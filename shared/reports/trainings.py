"""The report of a training."""

from scrimmage.shared.contracts.results.reports import Report, Sentence
from scrimmage.shared.reports import common
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import counted, figure


def training_report(training: Fields) -> Report:
    facts = [
        training["method"],
        counted(len(training["curve"]), "generation"),
        counted(training["episodes_done"], "episode"),
    ]
    return common.report(training, facts, _findings(training))


def best_figures(best: Fields) -> list[str | None]:
    """The best policy's mean return and its standard error, rounded alike."""
    spread = (-2 * best["standard_error"], 2 * best["standard_error"])
    return [figure(best[name], spread) for name in ("mean_return", "standard_error")]


def _findings(training: Fields) -> Parts:
    target = training["target"]
    goal = "the greatest return" if target is None else f"the target {target:g}"
    missed = "" if target is None else f", and {goal} was not reached"
    outcomes = {
        "reached": f"Reached {goal}, confirmed on fresh seeds.",
        "budget_spent": f"The budget of {training['budget']:,} episodes is spent{missed}.",
        "failed": "The training failed.",
    }
    yield Sentence(outcomes.get(training["status"], "It has not finished."), "verdict")
    best = training["best"]
    if best:
        mean, error = best_figures(best)
        yield Sentence(
            f"Best policy: generation {best['generation']}, with a mean return of {mean} (standard "
            f"error {error}) over {training['confirmations']:,} fresh episodes."
        )
        places = [f"written to {training['file']}"] if training["file"] else []
        places += [f"stored as {training['policy_id']}"] if training["policy_id"] else []
        yield Sentence(f"It is {' and '.join(places)}." if places else "It is not stored.")
    yield common.speed(training)
