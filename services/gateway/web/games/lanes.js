import { svg } from "../core/dom.js";

const SIDES = ["blue", "red"];
const TEAM = 5;
const BASE_TARGET = TEAM + 1;
const CROWD_RADIUS = 0.27;

const MOVES = [null, "advances", "retreats", "goes up", "goes down"];

export const lanesNarrator = {
  move({ side, action: [move, target] }) {
    const enemy = `${SIDES[1 - side]} ${target === BASE_TARGET ? "base" : `#${target - 1}`}`;
    return [target && `shoots ${enemy}`, MOVES[move]].filter(Boolean).join(" and ") || "waits";
  },
  event({ type, side, seat, health }) {
    const told = {
      hero_down: `#${seat % TEAM} falls`,
      base_damaged: `base is down to ${health}`,
      base_destroyed: "base is destroyed",
    };
    return `${SIDES[side]} ${told[type]}`;
  },
};

export function lanes(state, actions) {
  const { map, bases, heroes, turn, max_turns } = state;
  const [width, height] = [map[0].length, map.length];
  const tile = (ground, x, y) =>
    svg("rect.tile", {
      class: ground === "#" && "wall",
      x: x + 0.03,
      y: y + 0.03,
      width: 0.94,
      height: 0.94,
      rx: 0.12,
    });
  const spots = heroes.map((hero) => spot(hero, heroes));
  return svg(
    "svg.game.lanes",
    { viewBox: `0 -1.2 ${width} ${height + 2.2}` },
    svg(
      "g",
      map.map((row, y) => [...row].map((ground, x) => tile(ground, x, y))),
    ),
    bases.map((each) => base(each, state.base_health, width)),
    svg("text", { x: width / 2, y: -0.6, "text-anchor": "middle" }, `turn ${turn} of ${max_turns}`),
    svg(
      "g",
      actions.map((move) => shot(move, state, spots)),
    ),
    svg(
      "g",
      heroes.map((each) => hero(each, spots[each.seat], state.hero_health)),
    ),
    svg(
      "g",
      SIDES.map((_, side) => fallen(side, heroes, width, height)),
    ),
  );
}

/** Heroes who share a cell are drawn in a circle. */
function spot({ x, y, seat }, heroes) {
  const crowd = heroes.filter((other) => other.health && other.x === x && other.y === y);
  const place = crowd.findIndex((other) => other.seat === seat);
  const angle = (2 * Math.PI * place) / (crowd.length || 1);
  const radius = crowd.length > 1 ? CROWD_RADIUS : 0;
  return {
    x: x + 0.5 - radius * Math.cos(angle),
    y: y + 0.5 - radius * Math.sin(angle),
    size: radius ? 0.68 : 1,
  };
}

function base({ side, x, y, health }, full, width) {
  const length = width * 0.34;
  const bar = (kind, share) =>
    svg(`rect.${kind}`, {
      x: side ? width - length * share : 0,
      y: -0.72,
      width: length * share,
      height: 0.24,
      rx: 0.12,
    });
  return svg(
    "g",
    { class: SIDES[side] },
    svg("rect.walls", { x: x + 0.06, y: y + 0.06, width: 0.88, height: 0.88, rx: 0.1 }),
    svg("path.emblem", { d: `M${x + 0.5} ${y + 0.22}l.28 .28-.28 .28-.28-.28Z` }),
    bar("tile", 1),
    bar("solid", Math.max(health, 0) / full),
    svg(
      "text.solid",
      {
        x: side ? width - length - 0.2 : length + 0.2,
        y: -0.6,
        "text-anchor": side ? "end" : "start",
      },
      health,
    ),
  );
}

function hero({ seat, side, health }, { x, y, size }, full) {
  return svg(
    "g.hero",
    {
      class: SIDES[side],
      "data-key": `${seat} ${health > 0}`,
      style: { transform: `translate(${x}px, ${y}px) scale(${size})` },
    },
    health > 0 && [
      svg("circle.piece", { r: 0.29 }),
      svg("circle.health", { r: 0.38, pathLength: full, "stroke-dasharray": `${health} ${full}` }),
      svg("text.on-piece", seat % TEAM),
    ],
  );
}

function shot({ seat, side, action: [, target] }, { bases, heroes }, spots) {
  if (!target || !heroes[seat].health) return null;
  const { x, y } = bases[1 - side];
  const end =
    target === BASE_TARGET ? { x: x + 0.5, y: y + 0.5 } : spots[(1 - side) * TEAM + target - 1];
  return svg("line.shot", {
    class: SIDES[side],
    x1: spots[seat].x,
    y1: spots[seat].y,
    x2: end.x,
    y2: end.y,
  });
}

function fallen(side, heroes, width, height) {
  const waits = heroes
    .filter((each) => each.side === side && !each.health)
    .map((each) => each.respawn);
  const attributes = { x: side * width, y: height + 0.5, "text-anchor": side ? "end" : "start" };
  return svg(
    "text",
    attributes,
    waits.length > 0 && `${waits.length} down, back in ${waits.join(", ")}`,
  );
}
