import { h, patch } from "../core/dom.js";
import { ago, compact, figure, NONE, whole } from "../core/format.js";
import { jobLink, withQuery } from "../core/links.js";
import { isLive, poll } from "../core/live.js";
import { icon } from "../parts/icons.js";
import { status } from "../parts/jobs.js";
import { heading, meter, name, table } from "../parts/layout.js";
import { command, empty } from "../parts/states.js";

const PAGE = 50;

export async function runsView(root, { query, signal }) {
  const limit = Number(query.get("limit")) || PAGE;
  for await (const { runs } of poll("v1/runs", { limit }, 2000, signal)) {
    const more = withQuery("#/runs", { limit: 4 * limit });
    patch(
      root,
      heading({
        title: "Runs",
        facts: ["Episodes played and graded, newest first."],
        actions: runs.length > 0 && newRun(),
      }),
      h("section.card.flush", runs.length ? table(COLUMNS, runs) : nothingYet()),
      runs.length === limit && h("a.button.centred", { href: more }, "Show older runs"),
    );
  }
}

const newRun = () => h("a.button.primary", { href: "#/runs/new" }, icon("plus"), "New run");

function nothingYet() {
  const advice = "Pick an environment and drop in a checkpoint, or start one from a terminal.";
  return empty("No runs yet", advice, newRun(), command("scrimmage run connect4 mcts:100 random"));
}

function title(run) {
  const players = run.players.map((player) => player.policy).join(" vs ");
  return h(
    "a.two-lines",
    { href: jobLink(run) },
    h("strong", name(run.env)),
    h("span.muted", name(players)),
  );
}

function meanReturn({ players: [first] }) {
  if (first?.mean_return == null) return NONE;
  const { mean_return: mean, mean_return_ci95: interval } = first;
  const margin = interval && Math.max(mean - interval[0], interval[1] - mean);
  return [
    figure(mean, interval),
    margin > 0 && h("span.muted.wide", ` ± ${figure(margin, interval)}`),
  ];
}

function episodes(run) {
  if (!isLive(run)) return whole(run.episodes_done);
  return h(
    "span.progress",
    meter(run.episodes_done / run.episodes),
    `${compact(run.episodes_done)} of ${compact(run.episodes)}`,
  );
}

const COLUMNS = [
  ["Run", title, "grow"],
  ["Status", status],
  ["Mean return", meanReturn, "number"],
  ["Episodes", episodes, "number wide"],
  ["Started", (run) => h("span.muted", ago(run.created)), "number wide"],
];
