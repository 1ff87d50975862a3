// Comparisons and sweeps: jobs that are made of runs, and end in tables and plots.

import { scale } from "../charts/axes.js";
import { intervalAxis, intervalBar } from "../charts/intervals.js";
import { downloadLink } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { brief, count, figure, NONE, whole } from "../core/format.js";
import { jobLink, path } from "../core/links.js";
import { isLive } from "../core/live.js";
import { estimate, floorNote, metricColumns } from "../parts/counts.js";
import { downloads } from "../parts/jobs.js";
import { card, meter, name, stats, table } from "../parts/layout.js";
import { notice } from "../parts/states.js";

const TABLES = { md: "Markdown", tex: "LaTeX", csv: "CSV table", parquet: "Parquet table" };
const PLOTS = { pdf: "PDF", svg: "SVG", png: "PNG" };
const AGGREGATES = { iqm: "IQM", mean: "Mean", median: "Median", optimality_gap: "Optimality gap" };
const SCALES = {
  minmax: "from 0 for the worst run to 1 for the best",
  atari: "from 0 for random play to 1 for human play",
  given: "normalised by the given bounds",
  none: "not normalised",
};
const MOST_ROWS = 500;

const results = (tables) => (root) => (job) =>
  patch(root, job.status === "done" ? [tables(job), files(job)] : progress(job));

export const comparisonResults = results((job) => [
  aggregates(job),
  h("div.players", environments(job), improvements(job)),
  metrics(job),
  scores(job),
]);
export const sweepResults = results((job) => job.points[0].players.map((_, i) => points(job, i)));

const firstOf = (rows) => rows.length > MOST_ROWS && `The first ${MOST_ROWS}`;

function progress(job) {
  return h(
    "section.card",
    stats([
      ["Runs", [whole(job.runs_done), h("small", ` of ${whole(job.runs)}`)]],
      ["Episodes", whole(job.episodes_done)],
    ]),
    isLive(job) && job.runs > 0 && meter(job.runs_done / job.runs),
  );
}

/** A column of intervals on one scale. `of(row)` is `[value, interval]`. */
function bars(rows, of) {
  const x = scale(
    rows.flatMap((row) => of(row).flat()),
    { padding: 0.05, ticks: 4 },
  );
  const bar = (row) => {
    const [value, interval] = of(row);
    return value != null && intervalBar(x, value, interval ?? [value, value], true);
  };
  return [intervalAxis(x), bar, "bars wide"];
}

function aggregates({ algorithms, envs, normalize, conclusions = [] }) {
  const column = ([key, title]) => [
    title,
    (row) => estimate(row[key], row[`${key}_ci95`]),
    "number",
  ];
  const [iqm, ...others] = Object.entries(AGGREGATES).map(column);
  const columns = [
    ["Algorithm", (row) => name(row.algorithm)],
    iqm,
    bars(algorithms, (row) => [row.iqm, row.iqm_ci95]),
    ...others,
  ];
  return card(
    "Algorithms",
    "By IQM",
    conclusions.map((sentence) => h("p", sentence)),
    table(columns, algorithms),
    h(
      "p.muted.footnote",
      `Scores of ${count(envs.length, "environment")}, ${SCALES[normalize]}. `,
      "The 95% intervals are over training seeds.",
    ),
  );
}

function environments({ algorithms, by }) {
  const envs = new Set(algorithms.flatMap((each) => each.envs.map(({ env }) => env)));
  const column = ({ algorithm, envs: own }) => {
    const cell = (env) => {
      const found = own.find((each) => each.env === env);
      if (!found) return NONE;
      return [
        estimate(found.mean_score, found.mean_score_ci95),
        h("small", count(found.seeds, "seed")),
      ];
    };
    return [name(algorithm), cell, "number"];
  };
  const rows = table([["Environment", (env) => name(env)], ...algorithms.map(column)], [...envs]);
  return card(`Mean ${by ?? "return"}`, null, rows);
}

function metrics({ algorithms }) {
  const rows = algorithms.flatMap(({ algorithm, envs }) => envs.map((e) => ({ ...e, algorithm })));
  const measured = metricColumns(rows);
  if (!measured.length) return null;
  const columns = [
    ["Algorithm", (row) => name(row.algorithm)],
    ["Environment", (row) => name(row.env)],
    ...measured,
  ];
  return card("Metrics", firstOf(rows), table(columns, rows.slice(0, MOST_ROWS)));
}

function improvements({ improvements: rows }) {
  const columns = [
    ["A run of", (row) => name(row.algorithm)],
    ["beats one of", (row) => name(row.over)],
    ["Probability", (row) => estimate(row.probability, row.ci95), "number"],
  ];
  return rows.length > 0 && card("Probability of improvement", null, table(columns, rows));
}

const runLink = (id, text) => (id ? h("a", { href: jobLink({ id }) }, text) : text);

function scores({ scores: all }) {
  const rows = all.filter((row) => row.chosen);
  const columns = [
    ["Algorithm", (row) => runLink(row.run, name(row.algorithm))],
    ["Environment", (row) => name(row.env)],
    ["Seed", (row) => name(row.seed)],
    ["Step", (row) => whole(row.step), "number wide"],
    ["Score", (row) => figure(row.score), "number"],
  ];
  return h(
    "section.card",
    h(
      "details",
      h("summary", "Each training run"),
      firstOf(rows) && h("p.muted", firstOf(rows)),
      table(columns, rows.slice(0, MOST_ROWS)),
    ),
  );
}

function points(job, index) {
  const rows = job.points.slice(0, MOST_ROWS);
  const of = ({ players }) => [players[index].mean_return, players[index].mean_return_ci95];
  const setting = (key) => [key, (point) => runLink(point.run, brief(point.settings[key], String))];
  const columns = [
    ...Object.keys(job.sweep).map(setting),
    ["Mean return", (point) => estimate(...of(point)), "number"],
    bars(rows, of),
    ...metricColumns(rows, (point) => point.players[index]),
  ];
  const players = rows.map((point) => point.players[index]);
  return card(
    name(players[0].policy),
    firstOf(job.points),
    table(columns, rows),
    floorNote(players),
  );
}

function files(job) {
  const address = path`v1/jobs/${job.id}`;
  const onerror = ({ target }) =>
    target.replaceWith(notice("info", "The gateway could not draw this. It needs the plot extra."));
  const src = downloadLink(`${address}/plot`, { format: "svg" });
  return card(
    "For a paper",
    null,
    h(
      "div.row.wrapping",
      downloads(job, `${address}/table`, TABLES),
      downloads(job, `${address}/plot`, PLOTS),
    ),
    h("img.figure", { src, alt: `The ${job.kind}'s plots`, onerror }),
  );
}
