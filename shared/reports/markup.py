"""Renders a report as HTML, Markdown or LaTeX, with users' text escaped for each."""

import re
from collections.abc import Callable, Sequence
from html import escape

from scrimmage.shared.contracts.results.reports import Cell, Report, Sentence, Table
from scrimmage.shared.reports.latex_text import latex_text


def html(report: Report) -> str:
    """A fragment that needs no script or style sheet, for a notebook or a page of its own."""
    parts = [f"<p><b>{escape(report.title)}</b></p>"]
    for part in report.parts:
        parts.append(html_table(part) if isinstance(part, Table) else f"<p>{escape(str(part))}</p>")
    # These classes keep a notebook from setting the text between two dollar signs as a formula.
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def html_table(table: Table, escape: Callable[[str], str] = escape) -> str:
    def row(tag: str, cells: Sequence[Cell | str | None]) -> str:
        texts = []
        for column, cell in zip(table.columns, cells, strict=True):
            side = "left" if column.role == "name" else "right"
            text = escape("-" if cell is None else str(cell))
            texts.append(f'<{tag} style="text-align:{side}">{text}</{tag}>')
        return f"<tr>{''.join(texts)}</tr>\n"

    head = row("th", [column.heading for column in table.columns])
    body = "".join(row("td", cells) for cells in table.rows())
    grid = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    if table.folded:
        return f"<details><summary>{escape(table.title)}</summary>{grid}</details>"
    return f"<p>{escape(table.title)}</p>{grid}" if table.title else grid


def markdown(report: Report) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~$&#]", r"\\\g<0>", _one_line(text))

    def cell_text(cell: Cell | None) -> str:
        if cell is None:
            return "-"
        return escaped(cell.text) if cell.value is None else str(cell)

    blocks = []
    for part in _findings(report):
        if isinstance(part, Sentence):
            blocks.append(f"{escaped(str(part))}\n")
            continue
        rows = [
            [escaped(column.heading) for column in part.columns],
            ["---" if column.role == "name" else "--:" for column in part.columns],
            *([*map(cell_text, row)] for row in part.rows()),
        ]
        blocks.append(f"{escaped(part.title or report.title)}\n")
        blocks.append("".join(f"| {' | '.join(row)} |\n" for row in rows))
    return "\n".join(blocks)


def latex(report: Report) -> str:
    """The tables, with the sentences as comments."""

    def escaped(text: str) -> str:
        return latex_text(_one_line(text))

    def cell_text(cell: Cell | None) -> str:
        if cell is None:
            return "--"
        if cell.value is None:
            return escaped(cell.text)
        return f"${cell.text}$" + (f" {{\\scriptsize ${cell.interval}$}}" if cell.interval else "")

    parts = _findings(report)
    lines = [r"% The rules look best with \usepackage{booktabs}."]
    lines += [f"% {_one_line(str(part))}" for part in parts if isinstance(part, Sentence)]
    for table in (part for part in parts if isinstance(part, Table)):
        head = " & ".join(escaped(column.heading) for column in table.columns) + r" \\"
        body = [" & ".join(map(cell_text, row)) + r" \\" for row in table.rows()]
        sides = "".join("l" if column.role == "name" else "r" for column in table.columns)
        caption = escaped(table.title or report.title)
        lines += ["", r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [r"\small", r"\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\providecommand{{\{at}rule}}{{\hline}}" for at in ("top", "mid", "bottom")]
        lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _findings(report: Report) -> list[Table | Sentence]:
    """The report's parts without the job's id and speed, which a file for a paper must not have."""
    return [part for part in report.unfolded() if part.kind not in ("progress", "status")]


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]", " ", text)
