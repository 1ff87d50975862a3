import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { ago, NONE, shorten, whole } from "../core/format.js";
import { jobLink, path, withQuery } from "../core/links.js";
import { poll } from "../core/live.js";
import { status } from "../parts/jobs.js";
import { card, heading, name, playerNames, table } from "../parts/layout.js";
import { command, empty } from "../parts/states.js";

const PAGE = 10;

export async function leaguesView(root, { query, signal }) {
  const limit = Number(query.get("limit")) || PAGE;
  for await (const { leagues } of poll("v1/leagues", {}, 4000, signal)) {
    const { rankings } = await get("v1/rankings", { limit }, signal);
    patch(
      root,
      heading({ title: "Leagues", facts: ["Which checkpoint is best, with error bars."] }),
      leagues.length
        ? h("div.thirds", leagues.toReversed().map(tile))
        : h("section.card", nothingYet()),
      rankings.length > 0 && card("Rankings", "Newest first", table(COLUMNS, rankings)),
      rankings.length === limit &&
        h(
          "a.button.centred",
          { href: withQuery("#/leagues", { limit: 4 * limit }) },
          "Show older rankings",
        ),
    );
  }
}

function nothingYet() {
  const advice = "A league keeps a pool of checkpoints, and rates each new one against it.";
  return empty(
    "No leagues yet",
    advice,
    command("scrimmage rank connect4 checkpoints/ --league main"),
  );
}

function tile(league) {
  const line = (label, value) => h("p.spread", h("span.muted", label), h("b", value));
  return h(
    "a.card",
    { href: path`#/leagues/${league.name}` },
    h("div.two-lines", h("h2", name(league.name)), h("span.muted", name(league.env))),
    h(
      "div.lines",
      line("Players", whole(league.size)),
      line("Games", whole(league.games)),
      line("Top rated", playerNames([league.best?.policy ?? NONE])),
    ),
  );
}

function title(ranking) {
  const league = ranking.league && h("span.muted", name(`for league ${ranking.league}`));
  return h("a.two-lines", { href: jobLink(ranking) }, h("strong", name(ranking.env)), league);
}

function topRated({ players, games }) {
  const names = players.map((player) => player.policy);
  return games ? name(shorten(names).labels[0], names[0]) : NONE;
}

const COLUMNS = [
  ["Ranking", title, "grow"],
  ["Status", status],
  ["Top rated", topRated, "wide"],
  ["Players", (ranking) => whole(ranking.players.length), "number"],
  ["Games", (ranking) => whole(ranking.episodes_done), "number wide"],
  ["Started", (ranking) => h("span.muted", ago(ranking.created)), "number wide"],
];
