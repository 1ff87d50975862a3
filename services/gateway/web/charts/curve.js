import { h, svg } from "../core/dom.js";
import { whole } from "../core/format.js";
import { name, tone } from "../parts/layout.js";
import { at, plot, points, scale, stretched } from "./axes.js";

const MOST_LABELS = 12;

const trained = (players) => players.filter(({ step, games }) => step != null && games !== 0);

export const hasCurve = (players) => new Set(trained(players).map(({ step }) => step)).size > 1;

const DATE = /(?<!\d)20\d\d([-_.]?)[01]\d\1[0-3]\d(?:[-_T ]?\d\d(?:[-_.:]?\d\d){1,2})?(?!\d)/g;
const SCORE = /(rew(?:ard)?|ret(?:urn)?|score|loss)[_=]*-?\d+(?:\.\d+)?/gi;
const NUMBER = /\d{1,3}(?:[_,]\d{3})*[_,]000(?!\d)|\d+(?:\.\d+)?(?:e\d+|[kmb](?![a-z]))?/gi;
const MULTIPLES = { k: 1e3, m: 1e6, b: 1e9 };

const counted = (text) =>
  Math.round(parseFloat(text.replace(/[_,]/g, "")) * (MULTIPLES[text.at(-1).toLowerCase()] ?? 1));

/** Checkpoints of one training run share a path, but for the step, date and score in its name. */
function runOf({ label, step, side }) {
  // A number such as " (2)" or " #2" tells files of one name apart, and is no step.
  const [, folder = "", file, namesake = ""] = label.match(/^(.*[/\\])?(.*?)( \(\d+\)| #\w+)?$/s);
  const isStep = (text) => counted(text) === Number(step);
  const name = file.replace(SCORE, "$1*").replace(DATE, (date) => (isStep(date) ? date : "*"));
  const numbers = [...name.matchAll(NUMBER)];
  const ownFolder = /(checkpoint|ckpt|step|iter|iteration|epoch)[-_=]?\d[\w.]*(?=[/\\]$)/i;
  const number =
    numbers.findLast(([text]) => isStep(text)) ?? (ownFolder.test(folder) ? null : numbers.at(-1));
  const shared = number
    ? `${name.slice(0, number.index)}*${name.slice(number.index + number[0].length)}`
    : name;
  return `${folder.replace(ownFolder, "$1*")}${shared}${namesake}${side ? ` as ${side}` : ""}`;
}

/** A line for each training run. `players` are those that `charted` gives. */
export function curve(players, label) {
  const ordered = trained(players).toSorted((a, b) => a.step - b.step);
  const runs = [...Map.groupBy(ordered, runOf)];
  const x = scale(
    ordered.map((player) => player.step),
    { padding: 0.02, whole: true },
  );
  const y = scale(
    ordered.flatMap((player) => [player.value, ...player.interval]),
    { padding: 0.06 },
  );
  const line = ([, run], index) => {
    const through = (valueOf) => run.map((p) => [x.share(p.step), y.share(valueOf(p))]);
    const upper = through(({ interval }) => interval[1] ?? y.high);
    const lower = through(({ interval }) => interval[0] ?? y.low);
    return svg(
      "g",
      { class: tone(index) },
      svg("polygon.band", { points: points([...upper, ...lower.reverse()]) }),
      svg("polyline.line.thin", { points: points(through((player) => player.value)) }),
    );
  };
  const dot = (player) =>
    svg(
      "circle.dot",
      {
        cx: at(x.share(player.step)),
        cy: at(1 - y.share(player.value)),
        r: (ordered.length > 60 ? 1.25 : 3) * (player.tied_for_best ? 1.6 : 1),
      },
      svg("title", `${player.label}: ${player.text} at step ${whole(player.step)}`),
    );
  const key = ([run], index) => h("li", { class: tone(index) }, h("i.swatch"), name(run));
  return [
    plot(
      { x, y, label, xTitle: "Training step" },
      stretched(runs.map(line)),
      runs.map(([, run], index) => svg("g", { class: tone(index) }, run.map(dot))),
    ),
    runs.length > 1 &&
      h(
        "ul.keys",
        runs.slice(0, MOST_LABELS).map(key),
        runs.length > MOST_LABELS && h("li", `and ${whole(runs.length - MOST_LABELS)} more`),
      ),
  ];
}
