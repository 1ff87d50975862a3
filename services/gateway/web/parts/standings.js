// Who is best: the verdict, the table with its intervals, the training curve and the win matrix.

import { scale } from "../charts/axes.js";
import { curve, hasCurve } from "../charts/curve.js";
import { intervalAxis, intervalBar } from "../charts/intervals.js";
import { Matrix } from "../charts/matrix.js";
import { h, patch } from "../core/dom.js";
import { count, figure, NONE, percent, sentence, shorten, signed, whole } from "../core/format.js";
import { remember, returning } from "../core/links.js";
import { countsCard, floorNote } from "./counts.js";
import { badge, card, name, segments, stats, table } from "./layout.js";
import { notice } from "./states.js";

const MATRIX_SIZES = [12, 50];
const SHORT_TABLE = 12; // Up to this many players, the curve goes below the table.
const MOST_ROWS = 200;
const MOST_CYCLES = 3;

export class Standings {
  constructor(gamesLink, query) {
    this.gamesLink = gamesLink;
    const [size, row, column] = ["top", "row", "column"].map((key) =>
      Math.max(parseInt(query.get(key)) || 0, 0),
    );
    this.part = { size, row, column };
    this.filter = h("input.jump", {
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter players",
      value: query.get("filter"),
    });
    this.filter.oninput = () => this.#change();
    this.matrix = new Matrix(
      (player, opponent) => returning(gamesLink, { player, opponent }),
      (part) => this.#look(part),
    );
    [this.verdict, this.table, this.curve, this.sizes] = [
      h("div.stack"),
      h("div.ladder"),
      h("div"),
      h("div"),
    ];
    this.matrixCard = card("Win matrix", this.sizes, this.matrix.element);
    this.curveCard = card("Rating by training step", null, this.curve);
    this.details = h("div.stack");
    this.beside = h("div.stack", this.matrixCard);
    this.element = h(
      "div.stack",
      this.verdict,
      h("div.halves", card("Ranking", this.filter, this.table), this.beside),
      this.details,
    );
  }

  show(ranking) {
    this.ranking = ranking;
    this.rated = "elo" in ranking.players[0];
    this.unit = this.rated ? "Elo" : (ranking.by ?? "return");
    const { labels, folder } = shorten(ranking.players.map((player) => player.policy));
    this.folder = folder;
    this.players = ranking.players.map((player, index) => ({
      ...player,
      label: labels[index],
      ...measure(player, ranking.by),
    }));
    this.curveCard.hidden = !hasCurve(this.players);
    if (!this.curveCard.hidden)
      patch(this.curve, curve(this.players, "Rating against training step"));
    if (this.players.length <= SHORT_TABLE) this.details.before(this.curveCard);
    else this.beside.prepend(this.curveCard);
    // Where sides differ, ratings compare only within a side.
    this.sides = Map.groupBy(this.players, (player) => player.side ?? null);
    for (const side of this.sides.values()) side.forEach((player, i) => (player.place = i + 1));
    const verdicts = [...this.sides.values()].map((players) => this.#verdict(players));
    const conclusions = (ranking.conclusions ?? []).map((text) => h("p.conclusion", text));
    patch(this.verdict, verdicts, conclusions, cycles(ranking, this.players));
    const floor = floorNote(ranking.players);
    patch(this.details, floor, misfits(ranking, this.players), countsCard(ranking.players));
    this.#showTable();
    this.#showMatrix();
  }

  #change() {
    const { size, row, column } = this.part;
    const part = { top: size || null, row: row || null, column: column || null };
    remember({ filter: this.filter.value, ...part });
    this.#showTable();
  }

  #look(part) {
    this.part = part;
    this.#change();
    this.#showMatrix();
  }

  #figure = (value, { interval }) =>
    this.rated ? whole(value).replace(",", "") : figure(value, interval);

  #verdict(players) {
    const { games, first_side_elo: advantage, margin_reached: won } = this.ranking;
    const [best] = players;
    const rivals = players.slice(1).filter((player) => player.tied_for_best).length;
    const checkpoints = players.filter((player) => player.tied_for_best_checkpoint);
    const tie =
      checkpoints.length > 1 ? `, tied with ${count(checkpoints.length - 1, "other")}` : "";
    return h(
      "section.card.verdict",
      h(
        "div.two-lines",
        h(
          "span.muted",
          rivals
            ? `${won ? "Winner" : "Top rated"}, and tied with ${count(rivals, "other")}`
            : "Best, with nobody tied",
          best.side && `, as ${best.side}`,
        ),
        h("strong.big", name(best.label, best.policy)),
        checkpoints.length > 0 &&
          checkpoints[0] !== best &&
          h("span.message", `Best checkpoint: ${checkpoints[0].label}${tie}`),
      ),
      stats([
        [`Its ${this.unit}`, this.#figure(best.value, best)],
        ["Players", whole(players.length)],
        ["Games", whole(games)],
        advantage != null && [
          "First side’s edge",
          [signed(Math.round(advantage)), h("small", " Elo")],
        ],
      ]),
    );
  }

  #showTable() {
    const wanted = this.filter.value.trim().toLowerCase();
    const found = [...this.sides.values()]
      .flat()
      .filter((player) => player.policy.toLowerCase().includes(wanted));
    const x = scale(
      this.players.flatMap((player) => [player.value, ...player.interval]),
      { padding: 0.03, ticks: 4 },
    );
    const leaders = this.players.filter((player) => player.tied_for_best);
    const tied = ({ side }) => leaders.filter((leader) => leader.side === side).length > 1;
    const played = this.players.filter((player) => player.games > 0);
    const split = new Set(played.map((player) => player.group)).size > 1;
    const title = (player) =>
      h(
        "a.row",
        { href: returning(this.gamesLink, { player: player.policy }) },
        name(player.label, player.policy),
        player.tied_for_best && badge("good plain", tied(player) ? "tied for best" : "best"),
        player.side && badge("plain", player.side),
        player.games
          ? split && badge("plain", `group ${player.group + 1}`)
          : badge("plain", "not rated"),
      );
    const isRace = "margin" in this.ranking;
    const columns = [
      ["#", (player) => h("span.muted", player.place), "number place"],
      ["Policy", title, "grow"],
      [sentence(this.unit), (player) => h("b", this.#figure(player.value, player)), "number"],
      ["95%", (player) => this.#margin(player), "margin"],
      ...(isRace ? [["Games", (player) => whole(player.games), "number wide"]] : []),
      [
        intervalAxis(x),
        ({ value, interval, tied_for_best: best }) =>
          value != null && intervalBar(x, value, interval, best),
        "bars wide",
      ],
    ];
    this.table.style.setProperty("--rows", this.players.length);
    patch(
      this.table,
      table(columns, found.slice(0, MOST_ROWS)),
      h(
        "p.muted.footnote",
        found.length > MOST_ROWS
          ? `The first ${MOST_ROWS} are shown: filter to find others. `
          : !found.length && "No name has that in it. ",
        "Intervals are 95%.",
        found.some(({ games, interval }) => games && interval.includes(null)) &&
          " A dashed side has no bound.",
        this.folder && ` Files are in ${this.folder}`,
      ),
    );
  }

  #margin(player) {
    const [low, high] = player.interval;
    if (low == null || high == null || low === high) return NONE;
    const [below, above] = [player.value - low, high - player.value];
    if (Math.abs(above - below) < (high - low) / 20) return `±${this.#figure(above, player)}`;
    return `−${this.#figure(below, player)} +${this.#figure(above, player)}`;
  }

  #showMatrix() {
    const { players, pairings } = this.ranking;
    this.matrixCard.hidden = !pairings;
    if (!pairings) return;
    const tops = MATRIX_SIZES.filter((size) => size < players.length).map((size) => [
      size,
      `Top ${size}`,
    ]);
    // The leaders of a large pool have mostly never met, so the matrix starts with all players.
    const usual = players.length > MATRIX_SIZES.at(-1) ? players.length : MATRIX_SIZES[0];
    const size = Math.min(this.part.size || usual, players.length);
    const [row, column] = [this.part.row, this.part.column].map((n) => n % players.length);
    const choose = (top) => this.#look({ size: top, row: 0, column: 0 });
    const options = [...tops, [players.length, "All"]];
    patch(
      this.sizes,
      tops.length > 0 && segments("Players shown", options, row || column ? null : size, choose),
    );
    this.matrix.show(this.players, pairings, { size, row, column });
  }
}

/** The figure that a player is ranked by. Before its first game, its Elo is only a placeholder. */
function measure(player, by) {
  if (!player.games) return { value: null, interval: [null, null] };
  if ("elo" in player) return { value: player.elo, interval: player.elo_ci95 };
  const { mean, ci95 } = by
    ? (player.metrics?.[by] ?? {})
    : { mean: player.mean_return, ci95: player.mean_return_ci95 };
  return { value: mean, interval: ci95 ?? [mean, mean] };
}

function misfits({ misfits: rows = [] }, players) {
  const label = (policy) => name(players.find((each) => each.policy === policy)?.label ?? policy);
  const columns = [
    ["Player", (row) => label(row.player)],
    ["Against", (row) => h("span.row", label(row.opponent), row.cycle && badge("warn", "cycle"))],
    ["Scored", (row) => percent(row.score), "number"],
    ["Expected", (row) => percent(row.expected), "number"],
    ["Games", (row) => whole(row.games), "number wide"],
  ];
  return (
    rows.length > 0 && card("Pairings that the ratings explain worst", null, table(columns, rows))
  );
}

function cycles({ cycles: loops, nash = [] }, players) {
  if (!loops.length) return null;
  const label = (policy) => players.find((player) => player.policy === policy)?.label ?? policy;
  const told = loops
    .slice(0, MOST_CYCLES)
    .map((loop) => [...loop, loop[0]].map(label).join(" beats "));
  const mixture = nash
    .map(({ policy, weight }) => `${label(policy)} ${percent(weight)}`)
    .join(", ");
  const lead = `No one order fits these games, which have ${count(loops.length, "cycle")}`;
  return notice("warn", `${lead}: ${told.join("; ")}. The Nash mixture is ${mixture}.`);
}
