import { svg } from "../core/dom.js";
import { count, short } from "../core/format.js";
import { at, plot, scale } from "./axes.js";

/** A player's returns, with their mean and its interval. */
export function histogram({ return_histogram, mean_return, mean_return_ci95 }) {
  const { edges, counts } = return_histogram;
  const wholeNumbers = edges.every((edge) => Number.isInteger(edge + 0.5));
  // With few bars, the axis is padded so that they do not grow too wide.
  const x = scale(edges, {
    padding: Math.max(0.02, (3 - counts.length) / counts.length / 2),
    whole: wholeNumbers,
    ticks: 6,
  });
  const y = scale([0, Math.max(...counts) * 1.12], { ticks: 4, whole: true });
  const bar = (episodes, bin) => {
    const [left, right] = [x.share(edges[bin]), x.share(edges[bin + 1])];
    const gap = (right - left) * 0.07;
    const height = episodes && Math.max(y.share(episodes), 0.008);
    const inset = wholeNumbers ? 0.5 : 0;
    const ends = new Set([short(edges[bin] + inset), short(edges[bin + 1] - inset)]);
    return svg(
      "rect.bar",
      {
        x: at(left + gap),
        width: at(right - left - 2 * gap),
        y: at(1 - height),
        height: at(height),
        rx: 2,
      },
      svg("title", `${count(episodes, "episode")} with a return of ${[...ends].join(" to ")}`),
    );
  };
  const mean = at(x.share(mean_return));
  const [low, high] = (mean_return_ci95 ?? []).map((end) => Math.min(Math.max(x.share(end), 0), 1));
  return plot(
    {
      x,
      y,
      label: "Histogram of returns",
      xTitle: "Episodes by return. The band is the mean’s 95% interval.",
    },
    svg("g", counts.map(bar)),
    mean_return_ci95 && svg("rect.interval", { x: at(low), width: at(high - low), height: "100%" }),
    svg("line.mean", { x1: mean, x2: mean, y2: "100%" }),
    svg("text.mark", { x: mean, y: -6 }, "mean"),
  );
}
