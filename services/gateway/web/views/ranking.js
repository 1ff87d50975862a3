// A league, or a ranking as it is played. Both have the same standings.

import { json } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { brief } from "../core/format.js";
import { jobLink, path } from "../core/links.js";
import { isLive, poll } from "../core/live.js";
import { confirmed } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { notices, reportDownload } from "../parts/jobs.js";
import { card, field, heading, select, table } from "../parts/layout.js";
import { sentences } from "../parts/report.js";
import { Standings } from "../parts/standings.js";
import { empty, waiting } from "../parts/states.js";
import { JOB_COLUMNS } from "./jobs.js";

export function rankingResults(root, { params, query }) {
  const show = page(root, `${jobLink(params)}/games`, query);
  return (ranking) =>
    show(
      ranking,
      null,
      isLive(ranking)
        ? waiting("Playing the first round…")
        : empty("No games", "It ended before a round was complete."),
    );
}

export async function leagueView(root, { params, query, signal }) {
  const show = page(root, path`#/leagues/${params.league}/games`, query);
  const address = path`v1/leagues/${params.league}`;
  for await (const league of poll(address, { report: true }, 2000, signal)) {
    const { name, env_args, members, rankings, report, unfinished } = league;
    show(
      league,
      [
        heading({
          title: name,
          back: ["Leagues", "#/leagues"],
          facts: [report.subject, ...report.facts, brief(env_args)],
          actions: leagueControls(league),
        }),
        h("div.stack.notices", notices(league)),
        unfinished.length > 0 && card("Being rated", null, table(JOB_COLUMNS, unfinished)),
      ],
      empty("No games yet", "Members are rated as they are added."),
      `${members.length} ${rankings.length} ${league.games}`,
    );
  }
}

function leagueControls({ name, members }) {
  const address = path`v1/leagues/${name}`;
  const remove = (what) => json(what, { method: "DELETE" });
  const removeMember = () => {
    const names = new Set(members.map(({ policy }) => policy));
    const member = select([...names].map((policy) => [policy]));
    const about = h("p", "It leaves every side. The others are rated again without its games.");
    const act = () => remove(address + path`/members/${member.value}`);
    confirmed("Remove a member", [field("Member", member), about], "Remove", act);
  };
  const deleteLeague = async () => {
    const about = h("p", "Its policies, and the rankings that played its games, stay.");
    const deleted = await confirmed(`Delete ${name}?`, about, "Delete", () => remove(address));
    if (deleted) location.hash = "#/leagues";
  };
  return [
    reportDownload(address),
    h("a.button", { href: path`#/leagues/${name}/add` }, icon("plus"), "Add members"),
    members.length > 0 && h("button", { onclick: removeMember }, "Remove a member"),
    h("button.danger", { onclick: deleteLeague }, "Delete"),
  ];
}

/**
 * Returns a function that shows a document under a `title`, or `instead` if it has no games.
 * Large standings are slow to draw, so they are drawn only if their `version` is new or not given.
 */
function page(root, gamesLink, query) {
  const top = h("div.stack");
  const standings = new Standings(gamesLink, query);
  let drawn;
  return (ranking, title, instead, version) => {
    if (!top.isConnected) root.replaceChildren(top, standings.element);
    patch(
      top,
      title,
      !ranking.games && h("section.card", instead, sentences(ranking.report, "note")),
    );
    standings.element.hidden = !ranking.games;
    if (ranking.games && (!version || version !== drawn)) standings.show(ranking);
    drawn = version;
  };
}
