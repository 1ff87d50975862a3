// What runs and rankings share: their status, settings, progress and controls.

import { downloadLink, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, brief, sentence } from "../core/format.js";
import { path } from "../core/links.js";
import { isLive } from "../core/live.js";
import { icon } from "./icons.js";
import { badge } from "./layout.js";
import { notice } from "./states.js";

const TONES = { running: "info live", done: "good", failed: "bad" };

export const status = (job) => badge(TONES[job.status], sentence(job.status));

export function settings(job) {
  return [
    job.task && `task ${job.task}`,
    brief(job.env_args ?? {}),
    { greedy: "greedy actions", sample: "sampled actions" }[job.actions],
    `seed ${job.seed}`,
    ago(job.created),
  ];
}

export function notices(job) {
  return [
    job.error && notice("bad", job.error.message),
    job.waiting_for && notice("info", `Waiting. ${job.waiting_for}`),
    (job.warnings ?? []).map((warning) => notice("warn", warning)),
  ];
}

export function controls(job) {
  const download = (format, text) => {
    const href = downloadLink(path`v1/runs/${job.id}/episodes`, { format });
    const attributes = { href, download: `${job.id}.${format}`, title: "Download the episodes" };
    return h("a.button", attributes, icon("download"), text);
  };
  const cancel = () => post(path`v1/runs/${job.id}/cancel`).catch(({ message }) => alert(message));
  return [
    isLive(job) && h("button.danger", { onclick: cancel }, "Cancel"),
    job.episodes_done > 0 && [download("csv", "CSV"), download("jsonl", "JSONL")],
  ];
}
