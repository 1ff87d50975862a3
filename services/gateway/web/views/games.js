// The games of one player, or between two, in a ranking or a league.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { shorten } from "../core/format.js";
import { jobLink, origin, path, remember } from "../core/links.js";
import { episodeTable, readEpisodes } from "../parts/episodes.js";
import { card, heading } from "../parts/layout.js";
import { record } from "../parts/scorecards.js";
import { empty } from "../parts/states.js";

const PAGE = 25;

export async function gamesView(root, { params: { id, league }, query, signal }) {
  const [player, opponent] = [query.get("player"), query.get("opponent")];
  const ranking = await get(league ? path`v1/leagues/${league}` : path`v1/jobs/${id}`, {}, signal);
  const back = [
    league ?? "Ranking",
    origin() ?? (league ? path`#/leagues/${league}` : jobLink(ranking)),
  ];
  const { labels, folder } = shorten([player, opponent].filter(Boolean));
  const title = labels.join(" vs ") || "Games";
  const pages = games(
    league ? jobsOf(ranking, player, opponent) : [id],
    { player, opponent },
    signal,
  );
  const rows = [];
  async function readMore() {
    const { value = [], done } = await pages.next();
    rows.push(...value);
    if (!done && rows.length < Number(query.get("shown"))) return readMore();
    remember({ player, opponent, shown: rows.length > PAGE ? rows.length : null });
    const more = () => readMore().catch(({ message }) => signal.aborted || alert(message));
    patch(
      root,
      heading({ title, back, facts: [ranking.env, folder && `in ${folder}`] }),
      results(ranking, player, opponent, labels[0]),
      rows.length
        ? card("Games", null, episodeTable(rows))
        : h(
            "section.card",
            empty("No stored games", "They were never played, or their ranking has been deleted."),
          ),
      !done && h("button.centred", { onclick: more }, "Show more games"),
    );
  }
  await readMore();
}

/** A game was played by a ranking that rated one of its two players. */
function jobsOf({ players, rankings }, player, opponent) {
  const own = (wanted) => players.find((each) => each.policy === wanted)?.rankings ?? [];
  return [...new Set([...own(player), ...(opponent ? own(opponent) : rankings)])];
}

/** Yields full pages of rows, and returns the rest. */
async function* games(jobs, filter, signal) {
  let page = [];
  for (const id of jobs) {
    for (let start = 0; start != null;) {
      const query = { ...filter, start, limit: PAGE - page.length };
      const rows = await readEpisodes({ id, kind: "ranking" }, query, signal).catch((error) => {
        if (error.status !== 404) throw error;
        return [];
      });
      page.push(...rows);
      start = page.length === PAGE ? rows.at(-1).episode + 1 : null;
      if (start) yield page.splice(0);
    }
  }
  return page;
}

function results({ players, pairings }, player, opponent, label) {
  const [own, other] = [player, opponent].map((text) =>
    players.findIndex((p) => p.policy === text),
  );
  let result = players[own];
  if (opponent) {
    const met = (a, b) =>
      pairings?.player.findIndex((first, i) => first === a && pairings.opponent[i] === b) ?? -1;
    const [forward, backward] = [met(own, other), met(other, own)];
    const i = Math.max(forward, backward);
    const [wins, losses] = forward < 0 ? ["losses", "wins"] : ["wins", "losses"];
    result = i >= 0 && {
      wins: pairings[wins][i],
      draws: pairings.draws[i],
      losses: pairings[losses][i],
    };
  }
  return result?.wins != null && record(`Record of ${label}`, result);
}
