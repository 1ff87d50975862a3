// One list of all jobs, with filters.

import { h, patch } from "../core/dom.js";
import { ago, compact, sentence, whole } from "../core/format.js";
import { jobLink, remember } from "../core/links.js";
import { isLive, poll } from "../core/live.js";
import { optionsOf } from "../core/schema.js";
import { icon } from "../parts/icons.js";
import { controls, status, titleOf } from "../parts/jobs.js";
import { heading, meter, name, select, table } from "../parts/layout.js";
import { empty, problem } from "../parts/states.js";
import { KINDS } from "./new-job.js";

const PAGE = 50;
const FILTERS = ["name", "env", "kind", "status"];

export async function jobsView(root, { query, signal }) {
  const listed = await optionsOf("JobListing", signal);
  const wanted = Object.fromEntries(FILTERS.map((key) => [key, query.get(key) ?? ""]));
  const list = new JobList(signal);
  const change = (key) => (event) => {
    wanted[key] = event.target.value.trim();
    remember(wanted);
    list.show(wanted);
  };
  const text = (key, label) =>
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: wanted[key],
      oninput: change(key),
    });
  const choice = (key) => {
    const values = listed.find((option) => option.name === key).kinds[0].enum;
    const options = [["", `Any ${key}`], ...values.map((value) => [value, sentence(value)])];
    return select(options, { "aria-label": sentence(key), onchange: change(key) }, wanted[key]);
  };
  const start = (kind) => h("a.button", { href: `#/new/${kind}` }, icon("plus"), `New ${kind}`);
  root.replaceChildren(
    heading({
      title: "Jobs",
      facts: ["Runs, rankings, comparisons, duels and sweeps, newest first."],
      actions: Object.keys(KINDS).slice(0, 3).map(start),
    }),
    h(
      "div.fields",
      text("name", "Name or policy"),
      text("env", "Environment"),
      choice("kind"),
      choice("status"),
    ),
    list.element,
  );
  list.show(wanted);
}

/** The jobs that match a filter, a page at a time, kept up to date. */
export class JobList {
  element = h("div.stack");
  #showing = new AbortController();

  constructor(signal) {
    this.signal = signal;
  }

  /** `pages` are the cursors that led here. */
  async show(filter, pages = []) {
    this.#showing.abort();
    const signal = AbortSignal.any([this.signal, (this.#showing = new AbortController()).signal]);
    const query = { ...filter, limit: PAGE, before: pages.at(-1) };
    const turn = (label, to) => h("button", { onclick: () => this.show(filter, to) }, label);
    const columns = [
      ...JOB_COLUMNS,
      ["", (job) => controls(job, () => this.show(filter, pages)), "number wide"],
    ];
    try {
      for await (const { jobs, next } of poll("v1/jobs", query, 2000, signal)) {
        patch(
          this.element,
          h("section.card.flush", jobs.length ? table(columns, jobs) : none(filter)),
          h(
            "div.row.centred",
            pages.length > 0 && turn("Newer jobs", pages.slice(0, -1)),
            next && turn("Older jobs", [...pages, next]),
          ),
        );
      }
    } catch (error) {
      if (!signal.aborted) patch(this.element, problem(error));
    }
  }
}

function none(filter) {
  if (Object.values(filter).some(Boolean)) return empty("No such jobs", "None matches.");
  const question = (kind) => h("a.card", { href: `#/new/${kind}` }, h("p", KINDS[kind].about));
  const questions = h("div.thirds", Object.keys(KINDS).slice(0, 3).map(question));
  return empty("No jobs yet", "Pick a question, and drop in your checkpoints.", questions);
}

function title(job) {
  const more = job.entrants - job.policies.length;
  const players = job.policies.join(", ") + (more > 0 ? ` and ${whole(more)} more` : "");
  return h(
    "a.two-lines",
    { href: jobLink(job) },
    h("strong", name(titleOf(job))),
    h("span.muted", name(job.name ? `${titleOf({ ...job, name: null })} · ${players}` : players)),
  );
}

function episodes(job) {
  if (!isLive(job) || !job.episodes) return whole(job.episodes_done);
  return h(
    "span.progress",
    meter(job.episodes_done / job.episodes),
    `${compact(job.episodes_done)} of ${compact(job.episodes)}`,
  );
}

export const JOB_COLUMNS = [
  ["Job", title, "grow"],
  ["Status", status],
  ["Episodes", episodes, "number wide"],
  ["Started", (job) => h("span.muted", ago(job.created)), "number wide"],
];
