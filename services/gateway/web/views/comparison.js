// Comparisons and sweeps: jobs that are made of runs, and end in tables and plots.

import { downloadLink } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { whole } from "../core/format.js";
import { path } from "../core/links.js";
import { isLive } from "../core/live.js";
import { downloads } from "../parts/jobs.js";
import { card, meter, stats } from "../parts/layout.js";
import { sentences, tableCards } from "../parts/report.js";
import { notice } from "../parts/states.js";

const TABLES = { md: "Markdown", tex: "LaTeX", csv: "CSV table", parquet: "Parquet table" };
const PLOTS = { pdf: "PDF", svg: "SVG", png: "PNG" };

export const comparisonResults = (root) => (job) =>
  patch(root, job.status === "done" ? findings(job) : unfinished(job));

/** A sweep has a row for each run that finished, even if it was then cancelled or failed. */
const unfinished = (job) => [progress(job), tableCards(job.report)];

function findings(job) {
  const verdict = sentences(job.report, "verdict");
  return [
    verdict.length > 0 && h("section.card.verdict", verdict),
    tableCards(job.report),
    sentences(job.report, "progress"),
    files(job),
  ];
}

function progress(job) {
  return h(
    "section.card",
    stats([
      ["Runs", [whole(job.runs_done), h("small", ` of ${whole(job.runs)}`)]],
      ["Episodes", whole(job.episodes_done)],
    ]),
    isLive(job) && job.runs > 0 && meter(job.runs_done / job.runs),
    sentences(job.report, "note"),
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
