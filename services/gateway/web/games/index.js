// A frame's picture: our own drawing of a built-in game, else the library's image or text.

import { h } from "../core/dom.js";
import { connect4, tictactoe } from "./boards.js";
import { cartpole } from "./cartpole.js";
import { empire, empireNarrator } from "./empire.js";
import { lanes, lanesNarrator } from "./lanes.js";
import { llmControl } from "./llm-control.js";
import { PLAYABLE } from "./playable.js";

const DRAWINGS = { cartpole, connect4, empire, lanes, "llm-control": llmControl, tictactoe };
/** A board game's move is named as it is where a person plays it. */
const boardNarrator = (game) => [game, { move: ({ action }) => PLAYABLE[game].label(action) }];
/** These games' moves and events are told in sentences, in the terms of their drawings. */
export const NARRATORS = new Map([
  boardNarrator("connect4"),
  boardNarrator("tictactoe"),
  ["empire", empireNarrator],
  ["lanes", lanesNarrator],
]);
const COLOUR_CODES = /\x1b\[([\d;]*)m/;

export function picture({ state, image, text, actions = [] }) {
  if (state && Object.hasOwn(DRAWINGS, state.game)) {
    const drawing = DRAWINGS[state.game](state, actions);
    drawing.setAttribute("role", "img");
    drawing.setAttribute("aria-label", text ?? state.game);
    return drawing;
  }
  if (image)
    return h("img.frame", {
      src: `data:image/png;base64,${image}`,
      alt: "The environment's own frame",
    });
  return h("pre.frame", terminalText(text));
}

/** Libraries mark places in their text with terminal colours, which become highlights. */
function terminalText(text) {
  const parts = text.split(COLOUR_CODES);
  return parts.map((part, index) => {
    if (index % 2) return null;
    return /[1-9]/.test(parts[index - 1] ?? "") ? h("mark", part) : part;
  });
}
