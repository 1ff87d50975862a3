"""Adds its report to a result, for a client that shows it to people."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.results.reports import Report
from scrimmage.shared.reports.kinds import report_of

_REPORT = TypeAdapter(Report)


class ReportQuery(Request):
    report: bool = False
    """Add the field `report`: the result as the tables and sentences that people read."""

    def applied_to(self, result: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self.report:
            return result
        return {**result, "report": _REPORT.dump_python(report_of(result), exclude_none=True)}
