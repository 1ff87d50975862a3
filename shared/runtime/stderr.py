"""Chooses the part of a dead child process's stderr that an error message shows."""

import re

_REPORT_HEADING = re.compile(r"Fatal Python error|Timeout \(")
"""How faulthandler's report of a crash, or of a missed deadline, begins."""


def excerpt(stderr: str, characters: int) -> str:
    """The last `characters` that the child printed, and the first of faulthandler's report.

    The report is cut at its end, because it lists the innermost call first.
    """
    heading = _REPORT_HEADING.search(stderr)
    start = heading.start() if heading else len(stderr)
    report = stderr[start:]
    if len(report) > characters:
        report = report[:characters].rpartition("\n")[0]
    return (stderr[:start][-characters:] + report).strip()
