// A page of episode rows, each linked to its replay.

import { open } from "../core/api.js";
import { h } from "../core/dom.js";
import { short, whole, words } from "../core/format.js";
import { parse } from "../core/json.js";
import { path, replayLink, returning } from "../core/links.js";
import { icon } from "./icons.js";
import { playerNames, segments, select, table } from "./layout.js";
import { videoButtons } from "./videos.js";

/** `query` always has a `limit`: the page never reads a whole run. */
export async function readEpisodes(job, query, signal) {
  const response = await open(path`v1/jobs/${job.id}/episodes`, { query, signal });
  const lines = (await response.text()).split("\n").filter(Boolean);
  return lines.map((line) => ({ ...parse(line), job }));
}

/**
 * Controls that narrow a job's episodes to the failures, to one task, or to one of `players`.
 * `filter` is the query as it is now, and `change` is called with the part of it that is new.
 */
export function episodeFilters(job, filter, change, players = []) {
  const [first] = job.players;
  const canFail = (job.wins ?? first?.wins) != null || first?.metrics?.success;
  const choice = (key, label, values) =>
    values.length > 1 &&
    select(
      [["", `Any ${key}`], ...values.map((value) => [value])],
      { "aria-label": label, onchange: ({ target }) => change({ [key]: target.value }) },
      filter[key] ?? "",
    );
  const kinds = [
    [null, "All"],
    ["true", "Failures"],
  ];
  return h(
    "div.row.wrapping.episode-filters",
    canFail && segments("Outcome", kinds, filter.failures, (failures) => change({ failures })),
    choice("task", "Task", first?.tasks?.map(({ task }) => task) ?? []),
    choice("player", "Player", players),
  );
}

/** `players` are names, for rows that have none of their own. `videos` adds their downloads. */
export function episodeTable(rows, { players, videos = false } = {}) {
  const player = (row, index) => playerNames(row.names ?? players)[index];
  const onSide = (side) => (row) => player(row, row.sides.indexOf(side));
  const bySide = (row, values = []) =>
    row.sides.map((_, side) => short(values[row.sides.indexOf(side)])).join(" / ");
  const contested = rows[0]?.returns.length > 1;
  const link = (row) =>
    h(
      "a.row",
      { href: returning(replayLink(row.job, row.episode)) },
      icon("play"),
      `Episode ${row.episode}`,
    );
  const winner = (row) => (row.winner == null ? h("span.muted", "draw") : player(row, row.winner));
  return table(
    [
      ["Replay", link],
      rows[0]?.task && ["Task", (row) => row.task],
      !contested && rows[0]?.names && ["Player", onSide(0)],
      contested && ["First side", onSide(0), "wide"],
      ...(rows[0]?.names ?? []).map(
        (_, side) =>
          side > 0 && [side > 1 ? `Side ${side + 1}` : "Second side", onSide(side), "wide"],
      ),
      contested && ["Winner", winner],
      ["Ending", (row) => words(row.reason), "wide"],
      ...Object.keys(rows[0]?.metrics ?? {}).map((metric) => [
        metric,
        (row) => bySide(row, row.metrics?.[metric]),
        "number wide",
      ]),
      ["Steps", (row) => whole(row.length), "number"],
      [
        contested ? "Returns by side" : "Return",
        (row) => bySide(row, row.returns),
        contested ? "number wide" : "number",
      ],
      videos && ["Video", (row) => h("div.row", videoButtons(row.job, row.episode)), "wide"],
    ],
    rows,
  );
}
