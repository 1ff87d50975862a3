// The pieces that views are made of.

import { h } from "../core/dom.js";
import { distinct, shorten } from "../core/format.js";
import { icon } from "./icons.js";

/** A view's heading, which also names the tab. `back` is `[text, href]`. */
export function heading({ title, badge, facts = [], back, actions = [] }) {
  document.title = `${title} · Scrimmage`;
  return h(
    "header.heading",
    h(
      "div",
      back && h("a.back", { href: back[1] }, icon("left"), back[0]),
      h("div.row", h("h1", title), badge),
      h(
        "p.facts",
        facts.filter(Boolean).map((fact) => h("span", fact)),
      ),
    ),
    h("div.row", actions),
  );
}

export function card(title, aside, ...content) {
  return h("section.card", h("header", h("h2", title), h("div.row.muted", aside)), content);
}

export const badge = (tone, text) => h("span.badge", { class: tone }, text);

/** A user's text, cut to fit. A path loses its start, since its end tells it from others. */
export function name(text, full = text) {
  return h("span.name", { title: full, class: /[/\\]/.test(full) && "path" }, h("bdi", text));
}

/** `name` for each of some players, shortened as far as still tells them apart. */
export function playerNames(players) {
  const labels = distinct(shorten(players).labels);
  return labels.map((label, index) => name(label, players[index]));
}

/** `entries` are `[label, value]`; others are skipped. */
export function stats(entries) {
  const shown = entries.filter(Boolean);
  return h(
    "dl.stats",
    shown.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}

export function meter(share, tone) {
  const width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return h("span.meter", { class: tone }, h("span", { style: { width } }));
}

/**
 * `columns` are `[title, cell(row, index), classes]`. A click on a row follows its first link.
 * A row that has an `id` keeps its elements while other rows come and go.
 */
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  const line = (row, index) =>
    h(
      "tr",
      { onclick: followLink, "data-key": row.id },
      shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row, index))),
    );
  const titles = shown.map(([title, , kind]) => h("th", { class: kind }, title));
  return h("div.scroller", h("table", h("thead", h("tr", titles)), h("tbody", rows.map(line))));
}

function followLink({ target, currentTarget }) {
  if (target.closest("a, button") || !getSelection().isCollapsed) return;
  currentTarget.querySelector("a")?.click();
}

/** One of several. `options` are `[value, text]`. Pressing the chosen one changes nothing. */
export function segments(label, options, chosen, choose) {
  const button = ([value, text]) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": `${value === chosen}`,
        onclick: () => value === chosen || choose(value),
      },
      text,
    );
  return h("div.segments", { role: "group", "aria-label": label }, options.map(button));
}

export const field = (label, control) => h("label.field", h("span", label), control);

export function select(options, attributes = {}, chosen = "") {
  const option = ([value, text]) =>
    h("option", { value, selected: value === chosen }, text ?? value);
  return h("select", attributes, options.map(option));
}

/** The class that colours a side or a player: by its name, if that is a colour. */
export function tone(index, sideName) {
  return ["red", "yellow", "blue"].includes(sideName) ? sideName : `tone-${index % 6}`;
}
