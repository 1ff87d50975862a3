// A job of any kind, followed until it ends.

import { h, patch } from "../core/dom.js";
import { follow } from "../core/live.js";
import { jobHeading, settingsCard } from "../parts/jobs.js";
import { comparisonResults } from "./comparison.js";
import { duelResults } from "./duel.js";
import { rankingResults } from "./ranking.js";
import { runResults } from "./run.js";

// Each is `(root, {params, query, signal})`, and returns a function to call with the job.
const RESULTS = {
  comparison: comparisonResults,
  duel: duelResults,
  ranking: rankingResults,
  sweep: comparisonResults,
};

export async function jobView(root, visit) {
  const [top, results] = [h("div.stack"), h("div.stack")];
  let show;
  for await (const job of follow(visit.params.id, visit.signal)) {
    if (!show) root.replaceChildren(top, results, settingsCard(job.id, visit.signal));
    show ??= (RESULTS[job.kind] ?? runResults)(results, visit);
    patch(top, jobHeading(job));
    show(job);
  }
}
