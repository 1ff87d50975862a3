// A duel: its verdict, and how far the sequential test has come.

import { at } from "../charts/axes.js";
import { h } from "../core/dom.js";
import { figure, fixed, range, sentence, signed, whole } from "../core/format.js";
import { floorNote } from "../parts/counts.js";
import { card, name, stats, tone } from "../parts/layout.js";
import { worded } from "../parts/messages.js";
import { record, runResults } from "./run.js";

export const duelResults = (root, visit) =>
  runResults(root, visit, (duel) => [verdict(duel), test(duel)]);

function verdict(duel) {
  const [challenger, holder] = duel.players.map((player) => name(player.policy));
  const [unit, lead, interval] =
    "elo0" in duel
      ? ["Elo", duel.elo, duel.elo_ci95]
      : "lead" in duel
        ? [duel.by, duel.lead, duel.lead_ci95]
        : ["return", duel.return_difference, duel.return_difference_ci95];
  const means = duel.mean_returns?.map((mean) => figure(mean, duel.return_difference_ci95));
  return h(
    "section.card",
    { class: tone(0) },
    h("header", h("h2.row", h("i.swatch"), challenger, h("span.muted", "challenges"), holder)),
    stats([
      ["Verdict", sentence(duel.verdict ?? "undecided")],
      duel.games > 0 && [
        `Lead in ${unit}`,
        [figure(lead, interval), interval && h("small", ` ${range(interval)}`)],
      ],
      means && ["Mean returns", means.join(" against ")],
      duel.side && ["Side", duel.side],
      duel.opponents && ["Opponents", name(duel.opponents.map((p) => p.policy).join(", "))],
      ["Games that count", whole(duel.games)],
    ]),
    duel.conclusion && h("p", worded(duel.conclusion)),
    floorNote([duel, ...duel.players]),
    duel.wins + duel.draws + duel.losses > 0 && record(duel),
  );
}

function test({ llr, llr_bounds: bounds, elo0, elo1, not_worse: margin }) {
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
    `Log-likelihood ratio ${fixed(llr, 2)}`,
    h(
      "div.evidence",
      { role: "meter", "aria-label": "Evidence", ...range },
      h("i", { style: place(0) }),
      h("b", { style: place(llr) }),
    ),
    h(
      "p.ends.muted",
      h("span", `Rejected at ${fixed(low, 2)}: ${rejects}`),
      h("span", `Accepted at ${fixed(high, 2)}: ${accepts}`),
    ),
  );
}
