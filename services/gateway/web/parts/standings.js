// Who is best: the verdict, the table with its intervals, the training curve and the win matrix.

import { curve, hasCurve } from "../charts/curve.js";
import { Matrix } from "../charts/matrix.js";
import { h, patch } from "../core/dom.js";
import { hasWords, onSide, whole } from "../core/format.js";
import { remember, returning } from "../core/links.js";
import { card, segments } from "./layout.js";
import { charted, playersTable, reportTable, sentences, tableCards } from "./report.js";

const MATRIX_SIZES = [12, 50];
const ROWS_IN_VIEW = 14;

export class Standings {
  constructor(gamesLink, query) {
    // Players who keep to sides may share a name, so a link has their sides too.
    this.linkOf = (player, opponent) =>
      returning(gamesLink, {
        player: player.policy,
        side: player.side,
        opponent: opponent?.policy,
        opponent_side: opponent?.side,
      });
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
    this.matrix = new Matrix(this.linkOf, (part) => this.#look(part));
    this.verdict = h("section.card.verdict");
    this.table = h("div.ladder");
    this.notes = h("div.lines");
    this.curve = h("div");
    this.sizes = h("div");
    this.details = h("div.stack");
    this.matrixCard = card("Win matrix", this.sizes, this.matrix.element);
    this.curveCard = card("Rating by training step", null, this.curve);
    this.element = h(
      "div.stack",
      this.verdict,
      card("Ranking", this.filter, this.table, this.notes),
      h("div.players", this.curveCard, this.matrixCard),
      this.details,
    );
  }

  show(ranking) {
    const { report } = ranking;
    this.ranking = ranking;
    // The first column has each player's place, with a star if it is tied for best.
    const places = playersTable(report).columns[0].cells.map(({ text }) => parseInt(text));
    this.players = charted(ranking).map((player, row) => ({ ...player, place: places[row] }));
    this.curveCard.hidden = !hasCurve(this.players);
    if (!this.curveCard.hidden) {
      patch(this.curve, curve(this.players, "Rating against training step"));
    }
    patch(this.verdict, sentences(report, "verdict"));
    this.verdict.hidden = !this.verdict.hasChildNodes();
    patch(this.notes, sentences(report, "note", "progress"));
    patch(this.details, tableCards(report));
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

  #showTable() {
    const { players } = this;
    const table = playersTable(this.ranking.report);
    const steps = table.columns.find(({ heading }) => heading === "step")?.cells ?? [];
    const textsOf = (row) => [players[row].policy, players[row].side, steps[row]?.text];
    const rows = [...players.keys()].filter((row) => hasWords(this.filter.value, textsOf(row)));
    const options = {
      rows,
      playerLink: (row) => this.linkOf(players[row]),
      isBest: (row) => players[row].tied_for_best,
    };
    const isCut = rows.length > ROWS_IN_VIEW && !this.showsAll;
    const showAll = () => {
      this.showsAll = true;
      this.#showTable();
    };
    this.table.classList.toggle("cut", isCut);
    patch(
      this.table,
      reportTable(table, options),
      isCut && h("button.quiet", { onclick: showAll }, `Show all ${whole(rows.length)} players`),
      !rows.length && h("p.muted.footnote", "No name has that in it."),
    );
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
    const withSide = (player) => ({ ...player, label: onSide(player.label, player.side) });
    this.matrix.show(this.players.map(withSide), pairings, { size, row, column });
  }
}
