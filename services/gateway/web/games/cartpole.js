import { svg } from "../core/dom.js";
import { fixed } from "../core/format.js";

const FALLEN_DEGREES = 12;

export function cartpole(
  { position, angle, max_position: limit, pole_length: length, reason },
  actions,
) {
  const degrees = (angle * 180) / Math.PI;
  const reach = Math.tan((FALLEN_DEGREES * Math.PI) / 180) * length;
  const push = actions.length ? 2 * actions[0].action - 1 : 0;
  const post = (x) => svg("line.track", { x1: x, x2: x, y1: 0.18, y2: 0.33 });
  return svg(
    "svg.game.cartpole",
    { viewBox: `${-limit - 0.4} ${-length - 0.5} ${2 * limit + 0.8} ${length + 1.4}` },
    svg("line.track", { x1: -limit, x2: limit, y1: 0.33, y2: 0.33 }),
    [-limit, limit].map(post),
    svg(
      "g",
      { transform: `translate(${position} 0)` },
      svg("path.safe", { d: `M0 0 ${-reach} ${-length}H${reach}Z` }),
      svg("line.pole", {
        class: reason ? "red" : "tone-1",
        y2: -length,
        transform: `rotate(${degrees})`,
      }),
      svg("rect.solid.tone-0", { x: -0.3, width: 0.6, height: 0.24, rx: 0.05 }),
      [-0.17, 0.17].map((cx) => svg("circle.wheel", { cx, cy: 0.25, r: 0.065 })),
      svg("circle.wheel", { r: 0.045 }),
      push !== 0 &&
        svg("path.push", {
          d: "M-.62 .12h.24m-.08-.07.08.07-.08.07",
          transform: `scale(${push} 1)`,
        }),
    ),
    svg("text", { y: 0.7 }, `position ${fixed(position, 2)} · angle ${fixed(degrees, 1)}°`),
  );
}
