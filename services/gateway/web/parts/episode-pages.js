// The episodes of a run or a duel, a page at a time. Only the visible rows are read.

import { h, patch } from "../core/dom.js";
import { remember } from "../core/links.js";
import { episodeFilters, episodeTable, readEpisodes } from "./episodes.js";
import { icon } from "./icons.js";
import { card } from "./layout.js";
import { problem } from "./states.js";

const PAGE = 10;
const FILTERS = ["failures", "task", "player"];

export class EpisodePages {
  element = h("div");
  /** Where the filtered pages before this one began. Their episodes' numbers have gaps. */
  #earlier = [];
  #wanted = null;

  constructor(query, signal) {
    this.signal = signal;
    this.start = Math.max(parseInt(query.get("start")) || 0, 0);
    this.filter = Object.fromEntries(FILTERS.map((key) => [key, query.get(key)]));
  }

  /** Call it again as the job grows. */
  async show(job) {
    this.job = job;
    const { episodes_done: done, status } = job;
    const first = Math.min(this.start, done - 1);
    const isFiltered = Object.values(this.filter).some(Boolean);
    // A filter may search the whole job, so its page is read again only when the job ends.
    const growth = isFiltered ? status : Math.min(first + PAGE + 1, done);
    const page = JSON.stringify([first, this.filter, growth]);
    if (!done || page === this.#wanted) return;
    this.#wanted = page;
    let content;
    let next = null;
    try {
      // One row more shows whether a filter has another page, and where that begins.
      const query = { ...this.filter, start: first, limit: isFiltered ? PAGE + 1 : PAGE };
      const rows = await readEpisodes(job, query, this.signal);
      next = isFiltered ? rows[PAGE]?.episode : first + PAGE;
      content = this.#table(rows.slice(0, PAGE));
    } catch (error) {
      content = problem(error);
    }
    if (page !== this.#wanted) return;
    const back = () => this.#turnTo(this.#earlier.pop() ?? (isFiltered ? 0 : first - PAGE));
    const forward = () => {
      this.#earlier.push(first);
      this.#turnTo(next);
    };
    const turns = [
      turn("Earlier episodes", "left", first > 0 && back),
      turn("Later episodes", "right", next != null && next < done && forward),
    ];
    patch(this.element, card("Episodes", turns, this.#filters(), content));
  }

  #table(rows) {
    if (!rows.length) return h("p.muted", "No episode matches.");
    const players = this.job.players.map(({ policy }) => policy);
    return episodeTable(rows, { players, videos: Boolean(this.filter.failures) });
  }

  #filters() {
    const change = (part) => {
      Object.assign(this.filter, part);
      this.#goTo(0);
    };
    const names = new Set(this.job.players.map(({ policy }) => policy));
    const filters = episodeFilters(this.job, this.filter, change, [...names]);
    return h("div.spread.wrapping", filters, this.#jump());
  }

  #jump() {
    return h("input.jump", {
      type: "number",
      min: 0,
      placeholder: "Go to…",
      "aria-label": "Go to episode",
      onchange: ({ target }) => this.#goTo(Math.floor(target.valueAsNumber) || 0),
    });
  }

  #goTo(start) {
    this.#earlier = [];
    this.#turnTo(start);
  }

  #turnTo(start) {
    this.start = Math.max(start, 0);
    remember({ ...this.filter, start: this.start || null });
    this.show(this.job);
  }
}

function turn(label, side, onclick) {
  return h("button.quiet.square", { "aria-label": label, disabled: !onclick, onclick }, icon(side));
}
