import { h, patch } from "../core/dom.js";
import { NONE, whole } from "../core/format.js";
import { path } from "../core/links.js";
import { poll } from "../core/live.js";
import { icon } from "../parts/icons.js";
import { heading, name, playerNames } from "../parts/layout.js";
import { empty } from "../parts/states.js";

const ADVICE =
  "A league keeps a pool of checkpoints, and rates each new one against it. " +
  "To make one, start a ranking with a name under “League”.";

export async function leaguesView(root, { signal }) {
  for await (const { leagues } of poll("v1/leagues", {}, 4000, signal)) {
    patch(
      root,
      heading({
        title: "Leagues",
        facts: ["Which checkpoint is best, with error bars."],
        actions: h("a.button", { href: "#/new/ranking" }, icon("plus"), "New ranking"),
      }),
      leagues.length
        ? h("div.thirds", leagues.toReversed().map(tile))
        : h("section.card", empty("No leagues yet", ADVICE)),
    );
  }
}

function tile(league) {
  const line = (label, value) => h("p.spread", h("span.muted", label), h("b", value));
  return h(
    "a.card",
    { href: path`#/leagues/${league.name}`, "data-key": league.name },
    h("div.two-lines", h("h2", name(league.name)), h("span.muted", name(league.env))),
    h(
      "div.lines",
      line("Players", whole(league.size)),
      line("Games", whole(league.games)),
      line("Top rated", playerNames([league.best?.policy ?? NONE])),
    ),
  );
}
