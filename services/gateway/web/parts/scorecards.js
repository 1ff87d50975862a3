// The scores shown beside a game that a person plays.

import { h } from "../core/dom.js";
import { fixed, short, signed, whole, words } from "../core/format.js";
import { card, name, stats, tone } from "./layout.js";

/** Wins, draws and losses. */
export function record(title, { wins = 0, draws = 0, losses = 0 } = {}) {
  return card(
    title,
    null,
    stats([
      ["Won", whole(wins)],
      ["Drawn", whole(draws)],
      ["Lost", whole(losses)],
    ]),
  );
}

export function grade({ mean_return, normalized_return, skill }) {
  return card(
    "Final grade",
    null,
    stats([
      ["Return", short(mean_return)],
      ["Score", fixed(normalized_return, 5)],
      ["Skill", fixed(skill, 3)],
    ]),
    h("p.muted", "Skill is 0 for random play, and 1 for the best possible."),
  );
}

/** `moves` have a `side` and an `action`, and perhaps a `reward` and `events`. */
export function moveList(moves, spec, label) {
  const line = ({ side, action, reward, events = [] }, index) =>
    h(
      "li",
      h("span.muted", index + 1),
      h(
        "div",
        h(
          "p",
          h("i.swatch", { class: tone(side, spec.sides[side].name) }),
          name(label(action)),
          Boolean(reward) && h("b", signed(reward)),
        ),
        events.map(({ type }) => h("p.event", words(type))),
      ),
    );
  const content = moves.length ? h("ol.log", moves.map(line).reverse()) : h("p.muted", "None yet.");
  return card("Moves", moves.length > 1 && "Latest first", content);
}
