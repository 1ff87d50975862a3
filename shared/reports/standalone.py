"""Renders a result as one HTML file to send, which loads nothing and holds no secret."""

from collections.abc import Iterable
from html import escape

from scrimmage.shared.contracts.results.reports import Sentence, Table
from scrimmage.shared.reports import svg
from scrimmage.shared.reports.charts import charts_of
from scrimmage.shared.reports.common import Fields
from scrimmage.shared.reports.kinds import report_of
from scrimmage.shared.reports.markup import html_table
from scrimmage.shared.reports.plain_text import printable
from scrimmage.shared.reports.provenance import Provenance, repeating_parts
from scrimmage.shared.reports.redaction import Redactor

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LONGEST_UNFOLDED = 2000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.35rem }
h2 { font-size: 1.1rem; margin-top: 2rem; border-bottom: 1px solid #ccc }
table { border-collapse: collapse; margin: .5rem 0 1rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #e4e4e4; vertical-align: top }
.table { overflow-x: auto }
.table > p, figcaption, summary { font-weight: 600; margin: 1rem 0 .25rem }
.verdict, .warning, .skipped { padding: .5rem .75rem; border-left: 4px solid }
.verdict { background: #e9f3fa; border-color: #0072b2; font-weight: 600 }
.warning, .skipped { background: #fdf3e0; border-color: #e69f00 }
.progress, .status, .legend, .repeating td { color: #444; font-size: .85rem }
.repeating td { overflow-wrap: anywhere; min-width: 4rem }
pre { background: #f4f4f4; padding: .75rem; white-space: pre-wrap }
figure { margin: 1rem 0; max-width: 760px; break-inside: avoid }
svg { font-size: 12px }
svg div { direction: rtl; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.legend span { margin-right: 1rem }
.legend i { display: inline-block; width: 1.2rem; margin-right: .3rem; vertical-align: middle }
"""


def standalone_html(result: Fields, provenance: Provenance) -> str:
    redact = Redactor(result, provenance.command)

    def text(words: str) -> str:
        return escape(printable(redact(words)))

    def shown(parts: Iterable[Table | Sentence]) -> str:
        return "\n".join(
            f'<div class="table">{html_table(part, text)}</div>'
            if isinstance(part, Table)
            else f'<p class="{part.kind}">{text(str(part))}</p>'
            for part in parts
        )

    report = report_of(result)
    first_kinds = ["verdict", "warning", "skipped"]
    if result.get("status") in ("queued", "running", "failed", "cancelled"):
        first_kinds.insert(0, "status")
    first = [part for kind in first_kinds for part in report.parts if part.kind == kind]
    figures = [svg.figure(chart, text) for chart in charts_of(result, report)]
    lines = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{text(report.title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{text(report.title)}</h1>",
        shown(first),
        "<h2>Results</h2>",
        shown(part for part in report.parts if part.kind not in first_kinds),
        *(["<h2>Plots</h2>", *figures] if figures else []),
        '<h2>To repeat it</h2><div class="repeating">',
        _command(text(provenance.command)) if provenance.command else "",
        shown(repeating_parts(result, provenance)),
        "</div></body></html>\n",
    ]
    return "\n".join(lines)


def _command(escaped: str) -> str:
    """A call that lists many checkpoints is folded, so that the settings below it stay in view."""
    block = f"<pre>{escaped}</pre>"
    if len(escaped) > _LONGEST_UNFOLDED:
        return f"<details><summary>The command</summary>{block}</details>"
    return block
