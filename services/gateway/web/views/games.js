// The games of one player, or between two, in a ranking or a league.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { onSide, shorten } from "../core/format.js";
import { jobLink, origin, path, remember, withQuery } from "../core/links.js";
import { episodeFilters, episodeTable, readEpisodes } from "../parts/episodes.js";
import { card, heading } from "../parts/layout.js";
import { record } from "../parts/scorecards.js";

const PAGE = 25;
const FILTERS = ["player", "side", "opponent", "opponent_side", "failures", "task"];

export async function gamesView(root, { params: { id, league }, query, signal }) {
  const filter = Object.fromEntries(FILTERS.map((key) => [key, query.get(key)]));
  const ranking = await get(league ? path`v1/leagues/${league}` : path`v1/jobs/${id}`, {}, signal);
  const home = league ? path`#/leagues/${league}` : jobLink(ranking);
  const back = [league ?? "Ranking", origin() ?? home];
  const { labels, folder } = shorten([filter.player, filter.opponent].filter(Boolean));
  const names = labels.map((label, i) => onSide(label, i ? filter.opponent_side : filter.side));
  const own = placeOf(ranking, filter.player, filter.side);
  const other = placeOf(ranking, filter.opponent, filter.opponent_side);
  const result = filter.opponent ? between(ranking.pairings, own, other) : ranking.players[own];
  const isNarrowed = Boolean(filter.failures || filter.task);
  const counted = result?.games ?? 0;
  const pages = games(jobsOf(ranking, own, other), filter, counted, signal);
  const change = (part) =>
    location.replace(withQuery(`${home}/games`, { ...filter, ...part, from: origin() }));
  const rows = [];
  async function readMore() {
    const { value = [], done } = await pages.next();
    rows.push(...value);
    if (!done && rows.length < Number(query.get("shown"))) return readMore();
    remember({ ...filter, shown: rows.length > PAGE ? rows.length : null });
    const more = () => readMore().catch(({ message }) => signal.aborted || alert(message));
    const facts = [ranking.env, folder && `in ${folder}`];
    patch(
      root,
      heading({ title: names.join(" vs ") || "Games", back, facts }),
      result?.wins != null && record(`Record of ${names[0]}`, result),
      card(
        "Games",
        null,
        episodeFilters(ranking, filter, change),
        rows.length
          ? episodeTable(rows, { videos: Boolean(filter.failures) })
          : h("p.muted", whyNone(isNarrowed, counted)),
      ),
      !done && h("button.centred", { onclick: more }, "Show more games"),
    );
  }
  await readMore();
}

function whyNone(isNarrowed, counted) {
  if (isNarrowed) return "No stored game matches.";
  return counted ? "The rankings that played them have been deleted." : "None has been played.";
}

/** An index into the players, or −1. */
const placeOf = ({ players }, name, side) =>
  players.findIndex((player) => player.policy === name && (!side || player.side === side));

/**
 * The jobs that may hold the games, the likeliest first. A league counts the games of all of its
 * rankings, and so does a ranking that adds to a league.
 */
function jobsOf({ id, players, rankings = [] }, own, other) {
  const rated = (player) => player?.rankings ?? [];
  const likely = [...rated(players[own]), ...rated(players[other]), id];
  return new Set([...likely, ...rankings, ...players.flatMap(rated)].filter(Boolean));
}

/** Yields full pages of rows, and returns the rest. It asks no further job once it has `counted`. */
async function* games(jobs, filter, counted, signal) {
  const page = [];
  let found = 0;
  for (const id of jobs) {
    for (let start = 0; start != null;) {
      const query = { ...filter, start, limit: PAGE - page.length };
      const rows = await readEpisodes({ id, kind: "ranking" }, query, signal).catch((error) => {
        if (error.status !== 404) throw error;
        return [];
      });
      page.push(...rows);
      found += rows.length;
      start = page.length === PAGE ? rows.at(-1).episode + 1 : null;
      if (start) yield page.splice(0);
    }
    if (counted && found >= counted) break;
  }
  return page;
}

/** The record of one player against another, or null if they have not met. */
function between(pairings, own, other) {
  const met = (a, b) =>
    pairings?.player.findIndex((first, i) => first === a && pairings.opponent[i] === b) ?? -1;
  const forward = met(own, other);
  const i = Math.max(forward, met(other, own));
  if (i < 0) return null;
  const wins = pairings[forward < 0 ? "losses" : "wins"][i];
  const losses = pairings[forward < 0 ? "wins" : "losses"][i];
  const draws = pairings.draws[i];
  return { wins, draws, losses, games: wins + draws + losses };
}
