// A duel: how far its sequential test has come.

import { at } from "../charts/axes.js";
import { h } from "../core/dom.js";
import { signed } from "../core/format.js";
import { card, tone } from "../parts/layout.js";
import { record, runResults } from "./run.js";

export const duelResults = (root, visit) => runResults(root, visit, test);

function test(duel) {
  const { llr, llr_bounds: bounds, elo0, elo1, not_worse: margin } = duel;
  if (!bounds) return null;
  const [low, high] = bounds;
  const place = (value) => ({ left: at(Math.min(Math.max((value - low) / (high - low), 0), 1)) });
  const [rejects, accepts] =
    elo0 != null
      ? [`a lead of ${signed(elo0)} Elo`, `a lead of ${signed(elo1)} Elo`]
      : margin
        ? [`worse by ${margin}`, "no worse"]
        : ["no better", "better"];
  const range = { "aria-valuemin": low, "aria-valuemax": high, "aria-valuenow": llr };
  return card(
    "The test",
    null,
    h(
      "div.evidence",
      { role: "meter", "aria-label": "Evidence", ...range },
      h("i", { style: place(0) }),
      h("b", { style: place(llr) }),
    ),
    h(
      "p.ends.muted",
      h("span", `Rejected: ${rejects}`),
      h("span", `Accepted: ${accepts}`),
    ),
    duel.wins + duel.draws + duel.losses > 0 && h("div", { class: tone(0) }, record(duel)),
  );
}
