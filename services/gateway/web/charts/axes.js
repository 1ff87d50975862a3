// Charts are SVG placed in percentages, so they fit any width without being drawn again.

import { h, svg } from "../core/dom.js";
import { compact, short } from "../core/format.js";

/** A linear scale that holds `values`. `share(value)` runs from 0 to 1. */
export function scale(values, { padding = 0, ticks: about = 5, whole = false } = {}) {
  const finite = values.filter(Number.isFinite);
  let low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  let high = finite.reduce((a, b) => Math.max(a, b), low);
  const margin = high > low ? (high - low) * padding : Math.abs(low) / 10 || 1;
  [low, high] = [low - margin, high + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / about));
  const round = [1, 2, 5, 10].map((n) => n * power).find((n) => n * about >= (high - low) * 0.99);
  const step = whole ? Math.max(round, 1) : round;
  const first = Math.ceil(low / step);
  const ticks = Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, i) => (first + i) * step,
  );
  return { low, high, ticks, share: (value) => (value - low) / (high - low) };
}

export const at = (share) => `${+(100 * share).toFixed(3)}%`;
export const tickText = (value) =>
  Math.abs(value) >= 10_000 ? compact(value) : short(value).replace(",", "");

/** Grid lines and ticks around `marks`. */
export function plot({ x, y, label, xTitle }, ...marks) {
  const level = (tick) => {
    const height = at(1 - y.share(tick));
    return [
      svg("line.grid", { x2: "100%", y1: height, y2: height }),
      svg("text.y-tick", { x: -8, y: height }, tickText(tick)),
    ];
  };
  const column = (tick) =>
    svg("text.x-tick", { x: at(x.share(tick)), y: "100%", dy: 18 }, tickText(tick));
  return h(
    "figure.plot",
    svg(
      "svg",
      { role: "img", "aria-label": label },
      svg("g", y.ticks.map(level)),
      svg("g", x.ticks.map(column)),
      marks,
    ),
    xTitle && h("figcaption", xTitle),
  );
}

/** Lines and areas through `[x, y]` shares, stretched over the chart. */
export function stretched(...shapes) {
  return svg("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none" }, shapes);
}

export const points = (shares) =>
  shares.map(([x, y]) => `${(1000 * x).toFixed(1)},${(1000 - 1000 * y).toFixed(1)}`).join(" ");
