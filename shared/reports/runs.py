"""The reports of runs, populations and exploits."""

from scrimmage.shared.contracts.results.reports import Cell, Report, Sentence, Table
from scrimmage.shared.reports import common, suites
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import (
    column,
    count,
    counted,
    estimate,
    estimate_columns,
    figure,
    filled,
    unit_score,
)
from scrimmage.shared.wording import common_folder


def run_report(run: Fields) -> Report:
    findings = _grades(run) if run["episodes_done"] else ()
    return common.report(run, [counted(run["episodes_done"], "episode")], findings)


def _grades(run: Fields) -> Parts:
    players = run["players"]
    means = [estimate(each["mean_return"], each["mean_return_ci95"]) for each in players]
    columns = filled(
        common.policy_column(players),
        *estimate_columns("mean", means),
        column("IQM", (figure(each["iqm_return"], each["mean_return_ci95"]) for each in players)),
        column("normalised", (unit_score(each["normalized_return"]) for each in players)),
        column("skill", (unit_score(each.get("skill")) for each in players)),
        *(
            column(name, (count(each[name]) for each in players), "record")
            for name in ("wins", "draws", "losses")
        ),
        *common.metric_columns(players),
    )
    yield Table("players", "", columns)
    yield from suites.task_tables(players)
    about = "About " if "distinct_episodes" in run.get("approximate", ()) else ""
    distinct = counted(run["distinct_episodes"], "distinct episode")
    yield Sentence(f"{about}{distinct}, {run['truncated_episodes']:,} truncated.")
    if run.get("precision_reached"):
        yield Sentence(f"A precision of +/-{run['precision']:g} was reached.")
    yield from common.stated_limits(players)
    yield common.speed(run)
    yield from common.counts(players)


def population_report(job: Fields) -> Report:
    findings: list[Table | Sentence] = [common.speed(job), *common.counts(job["players"])]
    if job.get("best") is not None:
        mean = figure(job["mean_returns"][job["best"]])
        text = f"Best: candidate {job['best']}, with a mean return of {mean}."
        findings.insert(0, Sentence(text, "verdict"))
    return common.report(job, [counted(job["episodes_done"], "episode")], findings)


def exploit_report(result: Fields) -> Report:
    return common.report(result, ["exact best responses"], _gains(result))


def _gains(result: Fields) -> Parts:
    players = result["players"]
    folder = common_folder([player["policy"] for player in players])
    means = [player["exploitability"] for player in players]
    columns = filled(
        common.policy_column(players, folder),
        column("step", (count(player["step"]) for player in players)),
        column("NashConv", (figure(player["nash_conv"]) for player in players)),
        column("exploitability", (Cell(f"{figure(x)}", value=x) for x in means), "estimate"),
        *(
            column(f"gain as {side}", (figure(player["gains"][index]) for player in players))
            for index, side in enumerate(result["sides"])
        ),
    )
    yield Table("players", "", columns)
    yield Sentence(
        "A gain is the return that one side adds by leaving the policy for a best response."
    )
    yield Sentence(
        "NashConv is their sum and exploitability their mean. Both are 0 at an equilibrium."
    )
    if folder:
        yield Sentence(f"The files are in {folder}")
