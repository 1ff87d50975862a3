// The win matrix. Cells of one shade are one path, so 200 players are a dozen elements.

import { h, patch, svg } from "../core/dom.js";
import { count, percent, whole } from "../core/format.js";
import { name } from "../parts/layout.js";

const SHADES = 21;
const MOST_SPACED = 50;
const MOST_NAMED = 25;
const MOST_WITH_FIGURES = 12;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export class Matrix {
  #names = [];
  #cells = new Map();
  #cursor = null;

  /** `linkOf(player, opponent)` leads to the games between two names. */
  constructor(linkOf) {
    this.linkOf = linkOf;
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
        "aria-label": "Win matrix. Arrow keys move, and Enter opens a cell's games.",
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

  /** Show the games among the first of a ranking's players, whose `names` these are. */
  show(names, pairings) {
    const size = names.length;
    this.#names = names;
    this.#cells = cellsOf(pairings, size);
    const cells = [...this.#cells.values()];
    this.grid.style.setProperty("--size", size);
    this.grid.setAttribute("viewBox", `0 0 ${size} ${size}`);
    patch(
      this.marks,
      rules(size),
      shades(cells, size),
      size <= MOST_WITH_FIGURES && cells.map(score),
    );
    const stride = size <= MOST_NAMED ? 1 : 5 * Math.ceil(size / 50);
    const places = names
      .map((_, place) => place)
      .filter((place) => !place || (place + 1) % stride === 0);
    const label = (edge, place, ...text) =>
      h("span", { style: { [edge]: `${(100 * (place + 0.5)) / size}%` } }, text);
    this.rows.classList.toggle("named", stride === 1);
    patch(
      this.rows,
      places.map((place) =>
        label("top", place, stride === 1 && name(names[place]), h("b", place + 1)),
      ),
    );
    patch(
      this.columns,
      places
        .filter((place) => size <= 15 || stride > 1 || place % 2 === 0)
        .map((place) => label("left", place, place + 1)),
    );
    this.#point(this.#cursor);
  }

  #cellAt({ clientX, clientY }) {
    const { left, top, width, height } = this.grid.getBoundingClientRect();
    const shares = [(clientY - top) / height, (clientX - left) / width];
    return shares.map((share) => Math.floor(share * this.#names.length));
  }

  #press(event) {
    const move = MOVES[event.key];
    if (event.key === "Enter") this.#open(this.#cursor);
    if (!move) return;
    event.preventDefault();
    this.#point(this.#cursor.map((place, axis) => place + move[axis]));
  }

  #open([row, column]) {
    if (!this.#cells.has(`${row},${column}`)) return;
    location.hash = this.linkOf(this.#names[row], this.#names[column]);
  }

  #point(cursor) {
    if (!cursor)
      return patch(
        this.readout,
        h("span.muted", "A cell opens the games between its two players."),
      );
    const size = this.#names.length;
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
      h("span.row", name(this.#names[row]), h("span.muted", "vs"), name(this.#names[column])),
      h(
        "span.muted",
        cell ? record(cell) : row === column ? "Nobody plays themselves." : "They have not met.",
      ),
    );
  }
}

function cellsOf({ player, opponent, wins, draws, losses, deterministic }, size) {
  const cells = new Map();
  const add = (row, column, won, lost, i) => {
    const games = won + draws[i] + lost;
    const share = (won + draws[i] / 2) / games;
    const cell = { row, column, won, lost, drawn: draws[i], games, share, exact: deterministic[i] };
    if (games) cells.set(`${row},${column}`, cell);
  };
  player.forEach((row, i) => {
    if (row >= size || opponent[i] >= size) return;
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

function rules(size) {
  const lines = Array.from(
    { length: size <= MOST_SPACED ? size : 0 },
    (_, n) => `M${n} 0V${size}M0 ${n}H${size}`,
  );
  return svg("path.rules", { d: `M0 0L${size} ${size}${lines.join("")}` });
}

function shades(cells, size) {
  const gap = size <= MOST_SPACED ? 0.04 : 0;
  const side = 1 - 2 * gap;
  const outlines = Array(SHADES).fill("");
  for (const { row, column, share } of cells) {
    outlines[shadeOf(share)] += `M${column + gap} ${row + gap}h${side}v${side}h${-side}Z`;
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

function record({ won, drawn, lost, games, share, exact }) {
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
