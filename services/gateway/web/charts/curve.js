import { svg } from "../core/dom.js";
import { figure, whole } from "../core/format.js";
import { at, plot, points, scale, stretched } from "./axes.js";

/** Rating against training step. `players` have `label`, `step`, `value` and `interval`. */
export function curve(players, label) {
  const ordered = players.toSorted((a, b) => a.step - b.step);
  const x = scale(
    ordered.map((player) => player.step),
    { padding: 0.02, whole: true },
  );
  const y = scale(
    ordered.flatMap((player) => [player.value, ...player.interval]),
    { padding: 0.06 },
  );
  const through = (valueOf) => ordered.map((p) => [x.share(p.step), y.share(valueOf(p))]);
  const upper = through(({ interval }) => interval[1] ?? y.high);
  const lower = through(({ interval }) => interval[0] ?? y.low);
  const dot = (player) =>
    svg(
      "circle.dot",
      {
        class: player.tied_for_best && "best",
        cx: at(x.share(player.step)),
        cy: at(1 - y.share(player.value)),
        r: (ordered.length > 60 ? 1.25 : 3) * (player.tied_for_best ? 1.6 : 1),
      },
      svg(
        "title",
        `${player.label}: ${figure(player.value, player.interval)} at step ${whole(player.step)}`,
      ),
    );
  return plot(
    { x, y, label, xTitle: "Training step" },
    stretched(
      svg("polygon.band", { points: points([...upper, ...lower.reverse()]) }),
      svg("polyline.line.thin", { points: points(through((player) => player.value)) }),
    ),
    svg("g", ordered.map(dot)),
  );
}
