// What a language model was asked, and what it answered, on the way to a frame of a replay.

import { h } from "../core/dom.js";
import { whole } from "../core/format.js";
import { badge } from "./layout.js";

/** The latest exchanges up to `step`, or the first ones if there has been none. */
export function transcript(entries, step, sides) {
  const shown = (entries.findLast((entry) => entry.step <= step) ?? entries[0]).step;
  const text = (label, content) => content && h("div.field", h("span", label), h("pre", content));
  const exchange = ({ side, prompt, reasoning, reply, cut_off, tokens, action, problem }) =>
    h(
      "div.stack.exchange",
      h(
        "p.row.wrapping",
        h("strong", `Step ${whole(shown)}, ${sides[side].name}`),
        action && badge("good plain", action === reply ? "played" : `played ${action}`),
        cut_off && badge("warn", "cut off"),
        h("span.muted", `${whole(tokens.prompt)} + ${whole(tokens.completion)} tokens`),
      ),
      problem && h("p.refused", problem),
      prompt.map(({ role, content }) => text(`Prompt, ${role}`, content)),
      text("Reasoning", reasoning),
      text("Reply", reply),
    );
  return entries.filter((entry) => entry.step === shown).map(exchange);
}
