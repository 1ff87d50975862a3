import { svg } from "../core/dom.js";

const SIDES = ["blue", "red"];
const FILES = "abcdefg";
const STEPS = [
  [-1, 0],
  [0, 1],
  [1, 0],
  [0, -1],
];
const BUILDS = ["founds a city", "builds a settler", "builds a soldier"];
const place = ({ row, column }) => `translate(${column} ${row})`;

const cellName = (row, column) => `${FILES[column]}${row + 1}`;

export const empireNarrator = {
  move({ side, action }) {
    const [orders, size] = [STEPS.length + BUILDS.length, FILES.length];
    const [given, order] = [Math.floor(action / orders), action % orders];
    if (given === size ** 2) return `${SIDES[side]} ends its turn`;
    // Red gives its orders on the map turned half round.
    const [cell, turned] = side ? [size ** 2 - 1 - given, -1] : [given, 1];
    const [row, column] = [Math.floor(cell / size), cell % size];
    if (!STEPS[order]) return `${cellName(row, column)} ${BUILDS[order - STEPS.length]}`;
    const [down, right] = STEPS[order].map((step) => step * turned);
    return `${cellName(row, column)} → ${cellName(row + down, column + right)}`;
  },
  event({ type, side, unit, row, column }) {
    const told = {
      city_founded: "has a new city",
      unit_built: `has a new ${unit}`,
      unit_lost: `loses a ${unit}`,
      city_captured: "loses the city",
    };
    return `${SIDES[side]} ${told[type]} at ${cellName(row, column)}`;
  },
};

export function empire({ terrain, cities, units, gold, turn, max_turns }) {
  const size = terrain.length;
  const tiles = terrain.flatMap((kinds, row) =>
    kinds.map((kind, column) => tile({ kind, row, column })),
  );
  const treasury = (side, x, anchor) =>
    svg(
      "text.solid",
      { class: SIDES[side], x, y: size + 0.3, "text-anchor": anchor },
      `${gold[side]} gold`,
    );
  return svg(
    "svg.game.empire",
    { viewBox: `-0.35 -0.35 ${size + 0.35} ${size + 1.35}` },
    svg("g", tiles),
    svg("g", cities.map(city)),
    svg("g", units.map(unit)),
    svg(
      "g",
      terrain.map((_, i) => [
        svg("text.key", { x: i + 0.5, y: -0.17, "text-anchor": "middle" }, FILES[i]),
        svg("text.key", { x: -0.17, y: i + 0.5, "text-anchor": "middle" }, i + 1),
      ]),
    ),
    treasury(0, 0.05, "start"),
    svg(
      "text",
      { x: size / 2, y: size + 0.3, "text-anchor": "middle" },
      `turn ${turn} of ${max_turns}`,
    ),
    treasury(1, size - 0.05, "end"),
    svg(
      "text.key",
      { x: size / 2, y: size + 0.8, "text-anchor": "middle" },
      "shield: soldier, with its health · flag: settler · crown: capital",
    ),
  );
}

function tile(cell) {
  return svg(
    "g",
    { transform: place(cell) },
    svg("rect.tile", {
      class: `${cell.kind}-tile`,
      x: 0.025,
      y: 0.025,
      width: 0.95,
      height: 0.95,
      rx: 0.09,
    }),
    cell.kind === "field" && svg("path.crop", { d: "M.3 .66v-.16M.5 .56v-.2M.7 .66v-.16" }),
    cell.kind === "mountain" && svg("path.peak", { d: "M.12 .8 .42 .24 .58 .54 .67 .42 .88 .8Z" }),
  );
}

function city(cell) {
  const emblem = cell.capital
    ? "M.26 .68 .22 .34 .38 .48 .5 .28 .62 .48 .78 .34 .74 .68Z"
    : "M.3 .7V.48L.5 .3 .7 .48V.7Z";
  return svg(
    "g",
    { class: SIDES[cell.side], transform: place(cell) },
    svg("rect.walls", {
      class: cell.capital && "capital",
      x: 0.07,
      y: 0.07,
      width: 0.86,
      height: 0.86,
      rx: 0.07,
    }),
    svg("path.emblem", { d: emblem }),
  );
}

function unit(cell) {
  const body =
    cell.kind === "soldier"
      ? [
          svg("path.piece", { d: "M.5 .2 .76 .28V.52Q.76 .72 .5 .83Q.24 .72 .24 .52V.28Z" }),
          svg("text.on-piece", { x: 0.5, y: 0.5 }, cell.health),
        ]
      : [
          svg("circle.piece", { cx: 0.5, cy: 0.5, r: 0.28 }),
          svg("path.on-piece", { d: "M.4 .66V.34L.66 .43 .44 .52V.66Z" }),
        ];
  return svg("g", { class: SIDES[cell.side], transform: place(cell) }, body);
}
