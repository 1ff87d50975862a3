"""Finds the report for each kind of result."""

from scrimmage.shared.contracts.results.reports import Report
from scrimmage.shared.reports.common import Fields
from scrimmage.shared.reports.comparisons import comparison_report, sweep_report
from scrimmage.shared.reports.duels import duel_report
from scrimmage.shared.reports.rankings import ranking_report
from scrimmage.shared.reports.runs import exploit_report, population_report, run_report
from scrimmage.shared.reports.trainings import training_report

_REPORTS = {
    "run": run_report,
    "population": population_report,
    "ranking": ranking_report,
    "league": ranking_report,
    "duel": duel_report,
    "comparison": comparison_report,
    "sweep": sweep_report,
    "exploit": exploit_report,
    "training": training_report,
}


def report_of(result: Fields) -> Report:
    """The report of a result's document, whether or not its job has ended."""
    return _REPORTS[result["kind"]](result)
