// What all kinds of job share: their heading, notices, settings and controls.

import { downloadLink, get, json, post } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { ago, brief, count, sentence } from "../core/format.js";
import { stringify } from "../core/json.js";
import { jobLink, lastVisit, path } from "../core/links.js";
import { isLive } from "../core/live.js";
import { confirmed } from "./dialogs.js";
import { icon } from "./icons.js";
import { badge, heading, name } from "./layout.js";
import { labelOf, worded } from "./messages.js";
import { partsOf, said } from "./report.js";
import { notice, problem } from "./states.js";

const TONES = { running: "info live", done: "good", failed: "bad" };
const ROW_FORMATS = { csv: "CSV", jsonl: "JSONL", parquet: "Parquet" };
const MOST_SKIPPED = 200;

export const status = (job) => badge(TONES[job.status], sentence(job.status));
// A list gives "several" as the environment of a comparison that has more than one.
export const titleOf = ({ name, env, kind }) =>
  name ?? (env && env !== "several" ? `${env} ${kind}` : sentence(kind));

export function jobHeading(job) {
  const fact = (text) =>
    text === `league ${job.league}`
      ? h("a", { href: path`#/leagues/${job.league}` }, text)
      : h("span.message", text);
  return [
    heading({
      title: titleOf(job),
      badge: status(job),
      back: ["Jobs", lastVisit("#/jobs")],
      facts: [
        job.name && titleOf({ ...job, name: null }),
        job.task && `task ${job.task}`,
        ...job.report.facts.map(fact),
        brief(job.env_args ?? {}),
        "margin" in job && "a race for the best",
        ago(job.created),
      ],
      actions: [
        reportDownload(path`v1/jobs/${job.id}`),
        job.episodes_done > 0 && downloads(job, path`v1/jobs/${job.id}/episodes`, ROW_FORMATS),
        controls(job, () => (location.hash = lastVisit("#/jobs"))),
      ],
    }),
    h("div.stack.notices", notices(job)),
  ];
}

export function notices(job) {
  return [
    job.error && problem(job.error),
    job.waiting_for && notice("info", worded(`Waiting. ${job.waiting_for}`)),
    partsOf(job.report, "warning").map((warning) => notice("warn", said(warning))),
    partsOf(job.report, "skipped")
      .slice(0, MOST_SKIPPED)
      .map((cause) => skipped(said(cause), cause.files)),
  ];
}

/** A cause for skipping, which opens into its files. */
function skipped(cause, files) {
  const names = files.slice(0, MOST_SKIPPED).map((file) => name(file));
  return h("details.skipped", h("summary", cause), names);
}

/** The files that a form leaves out, before there is a result to report them. */
export function skippedFiles(entries) {
  const causes = [...Map.groupBy(entries, ({ reason }) => reason)].slice(0, MOST_SKIPPED);
  return causes.map(([reason, files]) =>
    skipped(
      [`Skipped ${count(files.length, "file")}: `, worded(reason)],
      files.map(({ policy }) => policy),
    ),
  );
}

/** `formats` gives each format's label. */
export function downloads(job, address, formats) {
  return Object.entries(formats).map(([format, text]) => {
    const attributes = { href: downloadLink(address, { format }), download: `${job.id}.${format}` };
    return h("a.button", attributes, icon("download"), text);
  });
}

/**
 * Cancel while it runs, and remove once it has ended. A run of a sweep or a comparison leads to
 * that job instead, which would fail or lose episodes without the run.
 */
export function controls(job, removed) {
  if (job.parent) return h("a", { href: jobLink({ id: job.parent }) }, "Part of a larger job");
  const address = path`v1/jobs/${job.id}`;
  if (isLive(job)) {
    const cancel = () => post(`${address}/cancel`).catch(({ message }) => alert(message));
    return h("button.danger", { onclick: cancel }, "Cancel");
  }
  const remove = async () => {
    const runs = ["sweep", "comparison"].includes(job.kind) ? ", with all of its runs" : "";
    const about = h("p", `Its results and episodes are deleted for good${runs}.`);
    const act = () => json(address, { method: "DELETE" });
    if (await confirmed(`Remove ${titleOf(job)}?`, about, "Remove", act)) removed();
  };
  return h("button.danger", { onclick: remove }, "Remove");
}

/** All the options that it was started with. They are fetched when the card is first opened. */
export function settingsCard(id, signal) {
  const list = h("div");
  const line = ([option, value]) =>
    h(
      "div",
      h("dt", labelOf(option)),
      h("dd", typeof value === "string" ? value : stringify(value)),
    );
  const isSet = ([, value]) => value != null && !["[]", "{}"].includes(stringify(value));
  const ontoggle = async () => {
    const shown = await get(path`v1/jobs/${id}/settings`, {}, signal).then(
      ({ settings }) => h("dl.settings", Object.entries(settings).filter(isSet).map(line)),
      problem,
    );
    patch(list, shown);
  };
  return h("section.card", h("details", { ontoggle }, h("summary", "Settings"), list));
}

/** A button for the report of the job or league at `address`: one HTML file to send. */
export function reportDownload(address) {
  const attributes = { href: downloadLink(`${address}/report`), download: "report.html" };
  return h("a.button", attributes, icon("download"), "Report");
}
