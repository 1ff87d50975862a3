// Renders a result's report. The gateway has worded and rounded it, and the page adds links and bars.

import { scale } from "../charts/axes.js";
import { intervalAxis, intervalBar } from "../charts/intervals.js";
import { h } from "../core/dom.js";
import { NONE, whole } from "../core/format.js";
import { jobLink } from "../core/links.js";
import { card, name, table } from "./layout.js";
import { worded } from "./messages.js";

const MOST_ROWS = 500;

export const partsOf = (report, ...kinds) =>
  report.parts.filter(({ kind }) => kinds.includes(kind));

export const playersTable = (report) => report.parts.find((part) => part.name === "players");

/** The cells of a table's column that has this role, or none. */
export const cellsOf = ({ columns }, role) => columns.find((c) => c.role === role)?.cells ?? [];

/** A sentence's text, with any option called as its control is. */
export const said = ({ text, names_options }) => (names_options ? worded(text) : text);

export function sentences(report, ...kinds) {
  const paragraph = (part) => h("p.message", { class: `said-${part.kind}` }, said(part));
  return partsOf(report, ...kinds).map(paragraph);
}

/** A figure, above its interval if it has one. */
export function figureCell(cell, strong) {
  if (!cell) return NONE;
  const text = strong ? h("b", cell.text) : cell.text;
  return cell.interval ? h("span.two-lines", text, h("small", cell.interval)) : text;
}

/** The `players` of a result, each with its `label` and its estimate's fields, for charts. */
export function charted({ players, report }) {
  const { columns } = playersTable(report);
  const names = columns.find(({ cells }) => cells[0]?.policy != null).cells;
  const estimates = cellsOf({ columns }, "estimate");
  return players.map((player, row) => {
    const { text, value, ci95 } = estimates[row] ?? {};
    return { ...player, label: names[row].text, text, value, interval: ci95 ?? [value, value] };
  });
}

/**
 * A table of the report, with its estimates also drawn as bars on one scale.
 * `rows` are the indices to show, `playerLink(row)` is where a player's name leads, and
 * `isBest(row)` says which bars stand out.
 */
export function reportTable({ columns }, { rows, playerLink, isBest = () => true } = {}) {
  const nameCell = (cell, row) => {
    if (!cell) return NONE;
    const href = cell.job ? jobLink({ id: cell.job }) : cell.policy && playerLink?.(row);
    const text = name(cell.text, cell.policy);
    return href ? h("a", { href }, text) : text;
  };
  const shown = columns.map(({ heading, cells, role }) =>
    role === "name"
      ? [heading, (row) => nameCell(cells[row], row)]
      : [heading, (row) => figureCell(cells[row], role === "estimate"), "number"],
  );
  const estimates = cellsOf({ columns }, "estimate");
  if (estimates.some((cell) => cell?.ci95)) {
    const last = columns.findLastIndex(({ role }) => role === "estimate" || role === "interval");
    shown.splice(last + 1, 0, bars(estimates, isBest));
  }
  const wanted = rows ?? [...columns[0].cells.keys()];
  return [
    table(shown, wanted.slice(0, MOST_ROWS)),
    wanted.length > MOST_ROWS &&
      h("p.muted.footnote", `These are the first ${MOST_ROWS} of ${whole(wanted.length)} rows.`),
  ];
}

function bars(cells, isBest) {
  const values = cells.flatMap((cell) => [cell?.value, ...(cell?.ci95 ?? [])]);
  const x = scale(values, { padding: 0.04, ticks: 4 });
  const bar = (row) => {
    const { value, ci95 } = cells[row] ?? {};
    return value != null && intervalBar(x, value, ci95 ?? [value, value], isBest(row));
  };
  return [intervalAxis(x), bar, "bars wide"];
}

/** A card for each table that has a title. A view gives the untitled one a place of its own. */
export function tableCards(report) {
  const titled = partsOf(report, "table").filter(({ title }) => title);
  return titled.map((part) =>
    part.folded
      ? h("section.card", h("details", h("summary", part.title), reportTable(part)))
      : card(h("span.message", part.title), null, reportTable(part)),
  );
}
