import { histogram } from "../charts/histogram.js";
import { h, patch } from "../core/dom.js";
import { distinct, percent, sentence, shorten, whole } from "../core/format.js";
import { remember, replayLink } from "../core/links.js";
import { isLive } from "../core/live.js";
import { episodeTable, pager, readEpisodes } from "../parts/episodes.js";
import { icon } from "../parts/icons.js";
import { card, meter, name, stats, tone } from "../parts/layout.js";
import { cellsOf, figureCell, playersTable, sentences, tableCards } from "../parts/report.js";
import { problem, waiting } from "../parts/states.js";

const PAGE = 10;

/** A job's report above its episodes. `charts(job)` gives the charts of its kind. */
export function runResults(root, { query, signal }, charts = grades) {
  const [results, episodes] = [h("div.stack"), h("div")];
  const pages = episodePages(episodes, Math.max(parseInt(query.get("start")) || 0, 0), signal);
  root.replaceChildren(results, episodes);
  return (run) => {
    patch(
      results,
      summary(run),
      charts(run),
      tableCards(run.report),
      run.notable && notable(run),
      isLive(run) && !run.episodes_done && waiting("Waiting for the first episodes…"),
    );
    pages(run);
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
          h("span.muted", "mean return, 95% interval ", figureCell(cellsOf(table, "interval")[row])),
        ),
        stats(others.map(({ heading, cells }) => [heading, figureCell(cells[row])])),
      ),
      player.return_histogram && histogram(player),
      player.wins != null && record(player),
    );
  return h("div.players", players.map(grade));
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

/** Returns a function to call with the run as it grows. It reads only the visible rows. */
function episodePages(root, start, signal) {
  let run, wanted;
  const turnTo = (first) => () => {
    start = Math.max(first, 0);
    remember({ start: start || null });
    update(run);
  };
  async function update(latest) {
    run = latest;
    const first = Math.min(start, run.episodes_done - 1);
    const stop = Math.min(first + PAGE, run.episodes_done);
    const page = `${first}-${stop}-${stop < run.episodes_done}`;
    if (!run.episodes_done || page === wanted) return;
    wanted = page;
    const names = run.players.map((player) => player.policy);
    const rows = await readEpisodes(run, { start: first, limit: PAGE }, signal).then(
      (found) => episodeTable(found, names),
      problem,
    );
    const jump = h("input.jump", {
      type: "number",
      min: 0,
      placeholder: "Go to…",
      "aria-label": "Go to episode",
      onchange: ({ target }) => turnTo(Math.floor(target.valueAsNumber) || 0)(),
    });
    const turns = pager(
      first > 0 && turnTo(first - PAGE),
      stop < run.episodes_done && turnTo(stop),
    );
    if (page === wanted) patch(root, card("Episodes", [jump, turns], rows));
  }
  return update;
}
