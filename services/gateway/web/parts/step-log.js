// The actions, rewards and events that led to a frame of a replay, latest first.

import { h } from "../core/dom.js";
import { brief, signed, whole, words } from "../core/format.js";
import { NARRATORS } from "../games/index.js";
import { name, tone } from "./layout.js";

const LINES = 40;

export function stepLog({ frames, sides }, index, seek) {
  const line = (place) => {
    const frame = frames[place];
    const tell = { move: describe, event, ...NARRATORS.get(frame.state?.game) };
    const told = [
      sides.map((side, i) => moves(frame, i, side.name, place === index, tell)),
      frame.events.map((each) => h("p.event", tell.event(each, sides))),
    ];
    return h(
      "li",
      { onclick: () => seek(place) },
      h("span.muted", whole(frame.step)),
      h("div", frame.step ? told : h("p.muted", "The episode begins.")),
    );
  };
  return Array.from({ length: Math.min(index + 1, LINES) }, (_, back) => line(index - back));
}

/** A team's moves share a line, except in the current step, where each seat has its own. */
function moves(frame, side, sideName, current, tell) {
  const texts = frame.actions.filter((move) => move.side === side).map((move) => tell.move(move));
  const reward = frame.rewards[side];
  const line = (text, place) =>
    h(
      "p",
      { class: tone(side, sideName) },
      h("i.swatch"),
      text,
      !place && reward !== 0 && h("b", signed(reward)),
    );
  if (!texts.length) return reward !== 0 && line(h("span.muted", "no move"));
  if (texts.length === 1 || !current) return line(h("span.message", tally(texts)));
  return texts.map((text, seat) => line([h("span.muted", `#${seat}`), name(text)], seat));
}

function describe({ name, action }) {
  if (typeof action === "string") return action;
  return name ? words(name) : `action ${brief(action)}`;
}

function tally(texts) {
  const times = (text) => texts.filter((other) => other === text).length;
  return [...new Set(texts)]
    .map((text) => (times(text) > 1 ? `${times(text)} × ${text}` : text))
    .join(" · ");
}

function event({ type, side, step, ...details }, sides) {
  return [words(type), sides[side]?.name, brief(details)].filter(Boolean).join(" · ");
}
