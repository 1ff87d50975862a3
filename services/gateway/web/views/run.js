import { histogram } from "../charts/histogram.js";
import { h, patch } from "../core/dom.js";
import {
  compact,
  distinct,
  duration,
  figure,
  fixed,
  NONE,
  percent,
  range,
  sentence,
  shorten,
  whole,
} from "../core/format.js";
import { remember, replayLink } from "../core/links.js";
import { isLive } from "../core/live.js";
import { countsCard, floorNote } from "../parts/counts.js";
import { episodeTable, pager, readEpisodes } from "../parts/episodes.js";
import { icon } from "../parts/icons.js";
import { card, meter, name, stats, tone } from "../parts/layout.js";
import { problem, waiting } from "../parts/states.js";

const PAGE = 10;

/** `above(job)` gives what another kind of job shows before its episodes. */
export function runResults(root, { query, signal }, above = () => null) {
  const [results, episodes] = [h("div.stack"), h("div")];
  const pages = episodePages(episodes, Math.max(parseInt(query.get("start")) || 0, 0), signal);
  root.replaceChildren(results, episodes);
  return (run) => {
    patch(
      results,
      above(run),
      progress(run),
      run.notable && h("div.players", run.players.map(grade)),
      countsCard(run.players),
      run.notable && notable(run),
      isLive(run) && !run.episodes_done && waiting("Waiting for the first episodes…"),
    );
    pages(run);
  };
}

function progress(run) {
  const { episodes, episodes_done: done, steps, seconds } = run;
  return h(
    "section.card",
    stats([
      ["Episodes", [whole(done), done < episodes && h("small", ` of ${whole(episodes)}`)]],
      [
        "Distinct",
        (run.approximate?.includes("distinct_episodes") ? "≈ " : "") + whole(run.distinct_episodes),
      ],
      run.precision != null &&
        run.notable && [
          "Precision",
          [`±${run.precision}`, h("small", run.precision_reached ? " reached" : " not reached")],
        ],
      run.best != null && ["Best candidate", whole(run.best)],
      run.best != null && ["Its mean return", figure(run.mean_returns[run.best])],
      run.truncated_episodes != null && ["Truncated", whole(run.truncated_episodes)],
      ["Steps", compact(steps)],
      ["Steps a second", seconds ? compact(steps / seconds) : NONE],
      ["Time", duration(seconds)],
    ]),
    isLive(run) && episodes && meter(done / episodes),
  );
}

function grade(player, index, players) {
  const { mean_return: mean, mean_return_ci95: interval } = player;
  return h(
    "section.card.player",
    { class: tone(index) },
    h(
      "header",
      h("h2.row", h("i.swatch"), name(distinct(players.map((each) => each.policy))[index])),
    ),
    h(
      "div.grade",
      h(
        "p",
        h("strong.big", figure(mean, interval)),
        h(
          "span.muted",
          interval ? `mean return, 95% interval ${range(interval)}` : "mean return, no interval",
        ),
      ),
      stats([
        ["IQM", figure(player.iqm_return, interval)],
        player.normalized_return != null && ["Normalised", fixed(player.normalized_return, 3)],
        player.skill != null && ["Skill", fixed(player.skill, 3)],
      ]),
    ),
    floorNote([player]),
    histogram(player),
    player.wins != null && record(player),
  );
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
