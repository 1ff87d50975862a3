import { histogram } from "../charts/histogram.js";
import { h, patch } from "../core/dom.js";
import { distinct, percent, sentence, shorten, whole } from "../core/format.js";
import { replayLink } from "../core/links.js";
import { isLive } from "../core/live.js";
import { EpisodePages } from "../parts/episode-pages.js";
import { icon } from "../parts/icons.js";
import { card, meter, name, stats, tone } from "../parts/layout.js";
import {
  cellsOf,
  figureCell,
  playersTable,
  reportTable,
  sentences,
  tableCards,
} from "../parts/report.js";
import { waiting } from "../parts/states.js";

/** A job's report above its episodes. `charts(job)` gives the charts of its kind. */
export function runResults(root, { query, signal }, charts = grades) {
  const results = h("div.stack");
  const pages = new EpisodePages(query, signal);
  root.replaceChildren(results, pages.element);
  return (run) => {
    patch(
      results,
      summary(run),
      charts(run),
      tableCards(run.report),
      run.notable && notable(run),
      isLive(run) && !run.episodes_done && waiting("Waiting for the first episodes…"),
    );
    pages.show(run);
  };
}

function summary(run) {
  const { episodes, episodes_done: done, report } = run;
  return h(
    "section.card",
    sentences(report, "verdict"),
    stats([["Episodes", [whole(done), done < episodes && h("small", ` of ${whole(episodes)}`)]]]),
    isLive(run) && episodes && meter(done / episodes),
    h("div.lines", sentences(report, "note", "progress")),
  );
}

/** A card for each row of the players' table, with that player's histogram. */
function grades({ players, report }) {
  const table = playersTable(report);
  if (!table) return null;
  const names = distinct(players.map((player) => player.policy));
  const others = table.columns.filter(({ role }) => role === "number");
  const grade = (player, row) =>
    h(
      "section.card.player",
      { class: tone(row) },
      h("header", h("h2.row", h("i.swatch"), name(names[row]))),
      h(
        "div.grade",
        h(
          "p",
          h("strong.big", figureCell(cellsOf(table, "estimate")[row])),
          h(
            "span.muted",
            "mean return, 95% interval ",
            figureCell(cellsOf(table, "interval")[row]),
          ),
        ),
        stats(others.map(({ heading, cells }) => [heading, figureCell(cells[row])])),
      ),
      player.return_histogram && histogram(player),
      player.wins != null && record(player),
    );
  // Policies that play alone never meet, so a table puts their intervals on one scale.
  const isSideBySide = players.length > 1 && players[0].wins == null;
  return [
    isSideBySide && card("Side by side", null, reportTable(table)),
    h("div.players", players.map(grade)),
  ];
}

export function record({ wins, draws, losses }) {
  const parts = Object.entries({ won: wins, drawn: draws, lost: losses });
  const games = wins + draws + losses;
  return h(
    "div.record",
    h(
      "div",
      parts.map(([kind, n]) =>
        h("span", { class: kind, hidden: !n, style: { "flex-grow": n / games } }),
      ),
    ),
    h(
      "p",
      parts.map(([kind, n]) => h("span", h("b", whole(n)), ` ${kind} · ${percent(n / games)}`)),
    ),
  );
}

function notable(run) {
  const { labels } = shorten(run.players.map((player) => player.policy));
  const whose = run.players.length > 1 ? ` for ${labels[0]}` : "";
  const link = (kind) =>
    h(
      "a.card.tile-link",
      { href: replayLink(run, run.notable[kind]) },
      h("span.disc", icon("play")),
      h(
        "span.two-lines",
        h("strong", `${sentence(kind)} episode`),
        h("span.muted", name(`Episode ${run.notable[kind]}${whose}`)),
      ),
    );
  return h("div.thirds", ["best", "typical", "worst"].map(link));
}
