// What was measured of each player beside its return: users' metrics, illegal actions and tokens.

import { h } from "../core/dom.js";
import { figure, NONE, range, whole } from "../core/format.js";
import { card, playerNames, table } from "./layout.js";

const COUNTS = [
  ["Illegal actions", (player) => player.illegal_actions],
  ["Mask overrides", (player) => player.mask_overrides],
  ["Prompt tokens", (player) => player.tokens?.prompt],
  ["Reply tokens", (player) => player.tokens?.completion],
  ["Unreadable replies", (player) => player.replies?.illegal],
  ["Cut-off replies", (player) => player.replies?.cut_off],
];
const MOST_ROWS = 500;

/** A figure above its interval. */
export function estimate(value, interval) {
  if (value == null) return NONE;
  return h(
    "span.two-lines",
    h("b", figure(value, interval)),
    h("small", interval && range(interval)),
  );
}

/** The unseen episode that the intervals of these players allow for. */
export function floorNote(players) {
  const note = (text) => h("p.muted", `Intervals allow for an unseen episode with ${text}.`);
  const span = (values) =>
    [...new Set([Math.min(...values), Math.max(...values)].map((end) => figure(end)))].join(" to ");
  const floors = players.map((player) => player.return_floor).filter((floor) => floor != null);
  const grades = players
    .flatMap((player) => Object.entries(player.metrics ?? {}))
    .filter(([, { floor, ceiling }]) => floor != null && (floor !== 0 || ceiling !== 1));
  const metrics = [...new Set(grades.map(([metric]) => metric))].map((metric) => {
    const own = grades.filter(([each]) => each === metric);
    return note(`${metric} from ${span(own.flatMap(([, each]) => [each.floor, each.ceiling]))}`);
  });
  return [floors.length > 0 && note(`a return as low as ${span(floors)}`), ...metrics];
}

/** A column for each metric of the player that `playerOf(row)` gives. */
export function metricColumns(rows, playerOf = (row) => row) {
  const names = new Set(rows.flatMap((row) => Object.keys(playerOf(row).metrics ?? {})));
  return [...names].map((metric) => {
    const cell = (row) => {
      const { mean, ci95 } = playerOf(row).metrics?.[metric] ?? {};
      return estimate(mean, ci95);
    };
    return [metric, cell, "number"];
  });
}

export function countsCard(players = []) {
  const counted = COUNTS.filter(([, of]) => players.some(of));
  const columns = [
    ...metricColumns(players),
    ...counted.map(([title, of]) => [title, (player) => whole(of(player)), "number"]),
  ];
  if (!columns.length) return null;
  const names = playerNames(players.map((player) => player.policy));
  const rows = table([["Policy", (_, i) => names[i]], ...columns], players.slice(0, MOST_ROWS));
  return card("Metrics and counts", null, rows);
}
