// The win matrix. Cells of one shade are one path, so thousands of cells are a dozen elements.
// Among many players few pairs have met, so a cell then pools the games of neighbours in rank.

import { h, patch, svg } from "../core/dom.js";
import { count, percent, whole } from "../core/format.js";
import { name } from "../parts/layout.js";

const SHADES = 21;
const MOST_UNPOOLED = 50;
const MOST_NAMED = 25;
const MOST_DIGITS = 32; // The most digits of column numbers that fit along the top.
const GAP = 0.04;
const MOST_WITH_FIGURES = 12;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export class Matrix {
  #players = [];
  #part = null;
  #cells = new Map();
  #cursor = null;

  /** `linkOf(player, opponent)` links to a pair's games; `zoom(part)` opens a pooled cell. */
  constructor(linkOf, zoom) {
    Object.assign(this, { linkOf, zoom });
    this.marks = svg("g");
    this.highlight = svg("g.cursor");
    this.rows = h("div.matrix-rows");
    this.columns = h("div.matrix-columns");
    this.readout = h("p.readout", { "aria-live": "polite" });
    this.grid = svg(
      "svg.matrix-grid",
      {
        tabindex: 0,
        role: "application",
        "aria-label": "Win matrix. Arrow keys move, and Enter opens a cell.",
        onpointermove: (event) => this.#point(this.#cellAt(event)),
        onfocus: () => this.#point(this.#cursor ?? [0, 1]),
        onclick: (event) => this.#open(this.#cellAt(event)),
        onkeydown: (event) => this.#press(event),
      },
      this.marks,
      this.highlight,
    );
    this.element = h(
      "div",
      h("div.matrix", h("span"), this.columns, this.rows, this.grid),
      legend(),
      this.readout,
    );
  }

  /** Show the games of `part.size` players from `part.row` on, with as many from `part.column`. */
  show(players, pairings, part) {
    const pooled = part.size <= MOST_UNPOOLED ? 1 : 5 * Math.ceil(part.size / MOST_NAMED / 5);
    const size = Math.ceil(part.size / pooled);
    if (["size", "row", "column"].some((key) => part[key] !== this.#part?.[key])) {
      this.#cursor = null;
    }
    this.#players = players;
    this.#part = { ...part, pooled, cells: size };
    this.#cells = cellsOf(pairings, this.#part);
    const cells = [...this.#cells.values()];
    this.grid.style.setProperty("--size", size);
    this.grid.setAttribute("viewBox", `0 0 ${size} ${size}`);
    patch(
      this.marks,
      rules(size, part.row === part.column),
      shades(cells),
      size <= MOST_WITH_FIGURES && cells.map(score),
    );
    const named = part.size <= MOST_NAMED;
    const labels = (axis, edge, stride, text) =>
      Array.from({ length: size }, (_, index) => {
        const [first] = this.#group(axis, index);
        const style = { [edge]: `${(100 * (index + 0.5)) / size}%` };
        return first && index % stride === 0 && h("span", { style }, text(first));
      });
    const digits = `${part.column + part.size}`.length;
    const crowded = size * digits > MOST_DIGITS;
    this.rows.classList.toggle("named", named);
    patch(
      this.rows,
      labels("row", "top", size <= MOST_NAMED ? 1 : 5, ({ label, policy, place }) => [
        named && name(label, policy),
        h("b", place),
      ]),
    );
    patch(
      this.columns,
      labels("column", "left", crowded ? (size > 15 ? 5 : 2) : 1, ({ place }) => place),
    );
    this.#point(this.#cursor);
  }

  /** The players of one row or column. */
  #group(axis, index) {
    const { pooled, size, [axis]: first } = this.#part;
    const stop = first + Math.min((index + 1) * pooled, size);
    return this.#players.slice(first + index * pooled, stop);
  }

  #title(axis, index) {
    const group = this.#group(axis, index);
    if (group.length > 1) return h("span", `Places ${group[0].place} to ${group.at(-1).place}`);
    return group.length ? name(group[0].label, group[0].policy) : "Nobody";
  }

  #cellAt({ clientX, clientY }) {
    const { left, top, width, height } = this.grid.getBoundingClientRect();
    const shares = [(clientY - top) / height, (clientX - left) / width];
    return shares.map((share) => Math.floor(share * this.#part.cells));
  }

  #press(event) {
    const move = MOVES[event.key];
    this.#cursor ??= [0, 0];
    if (event.key === "Enter") this.#open(this.#cursor);
    if (!move) return;
    event.preventDefault();
    this.#point(this.#cursor.map((place, axis) => place + move[axis]));
  }

  #open([row, column]) {
    if (!this.#cells.has(`${row},${column}`)) return;
    const [[player], [opponent]] = [this.#group("row", row), this.#group("column", column)];
    const { pooled: size, row: top, column: left } = this.#part;
    if (size > 1) this.zoom({ size, row: top + row * size, column: left + column * size });
    else location.hash = this.linkOf(player, opponent);
  }

  #point(cursor) {
    const { pooled, cells: size } = this.#part;
    if (!cursor) {
      const hint =
        pooled > 1
          ? `A cell pools ${pooled} places against ${pooled}. Open it to see each player.`
          : "A cell opens the games between its two players.";
      patch(this.highlight);
      return patch(this.readout, h("span.muted", hint));
    }
    const [row, column] = (this.#cursor = cursor.map((n) => Math.min(Math.max(n, 0), size - 1)));
    const cell = this.#cells.get(`${row},${column}`);
    this.grid.classList.toggle("over-games", Boolean(cell));
    patch(
      this.highlight,
      svg("path.cross", { d: `M0 ${row}h${size}v1H0ZM${column} 0v${size}h1V0Z` }),
      svg("rect", { x: column, y: row, width: 1, height: 1 }),
    );
    patch(
      this.readout,
      h("span.row", this.#title("row", row), h("span.muted", "vs"), this.#title("column", column)),
      h("span.muted", cell ? record(cell) : "No games."),
    );
  }
}

function cellsOf({ player, opponent, wins, draws, losses, deterministic }, part) {
  const cells = new Map();
  const add = (one, other, won, lost, i) => {
    const offsets = [one - part.row, other - part.column];
    if (offsets.some((n) => n < 0 || n >= part.size) || !(won + draws[i] + lost)) return;
    const [row, column] = offsets.map((n) => Math.floor(n / part.pooled));
    const cell = cells.get(`${row},${column}`) ?? { row, column, won: 0, drawn: 0, lost: 0 };
    cell.won += won;
    cell.drawn += draws[i];
    cell.lost += lost;
    cell.games = cell.won + cell.drawn + cell.lost;
    cell.share = (cell.won + cell.drawn / 2) / cell.games;
    cell.among = part.row === part.column && row === column;
    cell.exact = part.pooled === 1 && deterministic[i];
    cells.set(`${row},${column}`, cell);
  };
  player.forEach((row, i) => {
    add(row, opponent[i], wins[i], losses[i], i);
    add(opponent[i], row, losses[i], wins[i], i);
  });
  return cells;
}

const shadeOf = (share) => Math.round(share * (SHADES - 1));

/** How far a shade is from even, and to whose side. */
function tint(shade) {
  const lead = (2 * shade) / (SHADES - 1) - 1;
  return {
    "--pole": `var(--${lead < 0 ? "losing" : "winning"})`,
    "--strength": `${100 * Math.abs(lead) ** 0.8}%`,
  };
}

function rules(size, diagonal) {
  const lines = Array.from({ length: size }, (_, n) => `M${n} 0V${size}M0 ${n}H${size}`);
  return svg("path.rules", { d: lines.join("") + (diagonal ? `M0 0L${size} ${size}` : "") });
}

function shades(cells) {
  const side = 1 - 2 * GAP;
  const outlines = Array(SHADES).fill("");
  for (const { row, column, share } of cells) {
    outlines[shadeOf(share)] += `M${column + GAP} ${row + GAP}h${side}v${side}h${-side}Z`;
  }
  return outlines.map((d, shade) => svg("path.shade", { d, style: tint(shade) }));
}

function score({ row, column, share }) {
  const attributes = {
    x: column + 0.5,
    y: row + 0.5,
    class: Math.abs(share - 0.5) >= 0.32 && "inverse",
  };
  return svg("text", attributes, whole(100 * share));
}

function record({ won, drawn, lost, games, share, exact, among }) {
  if (among) return `${count(games / 2, "game")} among themselves.`;
  const counts = `${whole(won)} won, ${whole(drawn)} drawn, ${whole(lost)} lost`;
  return `Scores ${percent(share)} in ${count(games, "game")}: ${counts}${exact ? " (deterministic)" : ""}`;
}

function legend() {
  const swatches = Array.from({ length: SHADES }, (_, shade) =>
    h("i.shade", { style: tint(shade) }),
  );
  return h(
    "p.legend",
    h("span", "Blank: never met"),
    "Row loses",
    h("span.shades", swatches),
    "Row wins",
  );
}
