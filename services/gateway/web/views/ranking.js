// A league, or a ranking as it is played. Both have the same standings.

import { h, patch } from "../core/dom.js";
import { brief, count } from "../core/format.js";
import { path } from "../core/links.js";
import { follow, isLive, poll } from "../core/live.js";
import { controls, notices, settings, status } from "../parts/jobs.js";
import { heading } from "../parts/layout.js";
import { Standings } from "../parts/standings.js";
import { command, empty, waiting } from "../parts/states.js";

const BACK = ["Leagues", "#/leagues"];

export async function rankingView(root, { params: { id }, query, signal }) {
  const show = page(root, path`#/rankings/${id}/games`, query);
  for await (const ranking of follow(id, signal)) {
    const league =
      ranking.league &&
      h("a", { href: path`#/leagues/${ranking.league}` }, `league ${ranking.league}`);
    show(
      ranking,
      {
        title: `${ranking.env} ranking`,
        badge: status(ranking),
        facts: [league, ...settings(ranking)],
        actions: controls(ranking),
      },
      isLive(ranking)
        ? waiting("Playing the first round…")
        : empty("No games", "It ended before a round was complete."),
    );
  }
}

export async function leagueView(root, { params, query, signal }) {
  const show = page(root, path`#/leagues/${params.league}/games`, query);
  let version;
  for await (const league of poll(path`v1/leagues/${params.league}`, {}, 3000, signal)) {
    const { name, env, task, env_args, members, rankings, anchor } = league;
    if (version === (version = `${members.length} ${rankings.length}`)) continue;
    const unrated = members.length - league.players.length;
    show(
      league,
      {
        title: name,
        facts: [
          env,
          task && `task ${task}`,
          brief(env_args),
          anchor && `${anchor} is anchored at 1000`,
          unrated > 0 && `${count(unrated, "member")} not yet rated`,
        ],
      },
      empty(
        "No games yet",
        "Ratings appear once two members have played. To add some:",
        command("scrimmage rank ENV POLICY... --league NAME"),
      ),
    );
  }
}

/** Returns a function that shows a document under a heading, or `instead` if it has no games. */
function page(root, gamesLink, query) {
  const [top, standings] = [h("div.stack"), new Standings(gamesLink, query)];
  return (ranking, title, instead) => {
    if (!top.isConnected) root.replaceChildren(top, standings.element);
    patch(
      top,
      heading({ ...title, back: BACK }),
      h("div.stack.notices", notices(ranking)),
      !ranking.games && h("section.card", instead),
    );
    standings.element.hidden = !ranking.games;
    if (ranking.games) standings.show(ranking);
  };
}
