import { h, svg } from "../core/dom.js";
import { at, tickText } from "./axes.js";

/** A value and its interval on the scale `x`. An open end runs to the edge, dashed. */
export function intervalBar(x, value, [low, high], best) {
  const span = (from, to, open) =>
    svg("line.whisker", {
      class: open && "open",
      x1: at(x.share(from)),
      x2: at(x.share(to)),
      y1: "50%",
      y2: "50%",
    });
  return svg(
    "svg.interval-bar",
    { class: best && "best", "aria-hidden": "true" },
    span(low ?? x.low, value, low == null),
    span(value, high ?? x.high, high == null),
    svg("circle", { cx: at(x.share(value)), cy: "50%", r: 3.5 }),
  );
}

export function intervalAxis(x) {
  const tick = (value) => h("span", { style: { left: at(x.share(value)) } }, tickText(value));
  return h("div.interval-axis", x.ticks.map(tick));
}
