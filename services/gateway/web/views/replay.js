import { at, points, scale, stretched } from "../charts/axes.js";
import { get } from "../core/api.js";
import { h, patch, svg } from "../core/dom.js";
import { count, distinct, sentence, short, shorten, whole, words } from "../core/format.js";
import { jobLink, origin, path, remember, replayLink, withQuery } from "../core/links.js";
import { picture } from "../games/index.js";
import { icon } from "../parts/icons.js";
import { badge, card, heading, name, tone } from "../parts/layout.js";
import { notice, waiting } from "../parts/states.js";
import { stepLog } from "../parts/step-log.js";
import { transcript } from "../parts/transcript.js";
import { Transport } from "../parts/transport.js";
import { videoButtons } from "../parts/videos.js";

const CLOSER_STEPS = 40;
const REMEMBER_AFTER = 200; // Browsers limit how often the address may change.

export async function replayView(root, { params, query, signal }) {
  root.replaceChildren(waiting("Playing the episode again…"));
  const part = { start: query.get("start"), stop: query.get("stop") };
  const replay = await get(
    path`v1/jobs/${params.id}/episodes/${params.episode}/replay`,
    part,
    signal,
  );
  const { frames, row } = replay;
  const [stage, sides, log, notices] = [
    h("div.stage"),
    h("div.stack"),
    h("ol.log"),
    h("div.stack.notices"),
  ];
  const exchanges = replay.transcript?.length > 0 && h("div.stack");
  let timer;
  const transport = new Transport(frames.length, show, signal);

  function show(index) {
    const frame = frames[index];
    patch(stage, picture(frame));
    patch(
      sides,
      replay.sides.map((_, side) => standing(replay, frame, side)),
      returnsChart(replay, index),
    );
    patch(
      log,
      stepLog(replay, index, (chosen) => transport.seek(chosen)),
    );
    if (exchanges) patch(exchanges, transcript(replay.transcript, frame.step, replay.sides));
    patch(notices, differences(replay), coverage(replay, frame));
    patch(transport.counter, `${whole(frame.step)} / ${whole(row.length)}`);
    clearTimeout(timer);
    if (transport.playing) return;
    timer = setTimeout(
      () => signal.aborted || remember({ ...part, step: frame.step }),
      REMEMBER_AFTER,
    );
  }

  transport.track.prepend(eventMarks(frames));
  root.replaceChildren(
    title(replay),
    notices,
    h(
      "div.split",
      h("section.card.flush", stage, transport.element),
      h("div.aside", card("Returns", null, sides), card("Steps", "Latest first", log)),
    ),
    exchanges ? card("Transcript", null, exchanges) : "",
  );
  transport.seek(frames.findLastIndex((frame) => frame.step <= Number(query.get("step"))));
  if (!query.has("step") && !matchMedia("(prefers-reduced-motion)").matches) transport.play();
}

function title({ run, kind, episode, env, task, row, matches, sides }) {
  const job = { id: run, kind };
  const labels = labelsBySide(sides);
  const winner = sides.findIndex((side) => side.player === row.winner);
  const result =
    sides.length > 1 && (winner < 0 ? "a draw" : `${labels[winner]} wins as ${sides[winner].name}`);
  return heading({
    title: `Episode ${episode}`,
    back: [origin()?.includes("/games") ? "Games" : sentence(kind), origin() ?? jobLink(job)],
    badge: matches
      ? badge("good plain", [icon("check"), "Matches the stored row"])
      : badge("warn", "Differs from the stored row"),
    facts: [
      env,
      task && `task ${task}`,
      `seed ${row.seed}`,
      count(row.length, "step"),
      words(row.reason),
      result,
    ],
    actions: videoButtons(job, episode),
  });
}

/** A policy that plays itself is numbered as in its job, whichever side it has in this episode. */
function labelsBySide(sides) {
  const players = sides.toSorted((a, b) => a.player - b.player);
  const labels = distinct(shorten(players.map((side) => side.policy)).labels);
  return sides.map((side) => labels[side.player]);
}

function standing({ sides }, frame, index) {
  const side = sides[index];
  return h(
    "div.standing",
    { class: tone(index, side.name) },
    h("i.swatch"),
    h(
      "span.two-lines",
      h("strong", name(labelsBySide(sides)[index], side.policy)),
      sides.length > 1 && h("span.muted", side.name),
    ),
    h("b", short(frame.returns[index])),
  );
}

/** Each side's return over the episode, unless all is decided in the last step. */
function returnsChart({ frames, sides }, index) {
  if (frames.slice(0, -1).every((frame) => frame.returns.every((value) => !value))) return null;
  const y = scale(
    frames.flatMap((frame) => frame.returns),
    { padding: 0.05 },
  );
  const x = (place) => place / (frames.length - 1);
  const line = (side, i) =>
    svg("polyline.line", {
      class: tone(i, side.name),
      points: points(frames.map((frame, place) => [x(place), y.share(frame.returns[i])])),
    });
  const now = at(x(index));
  return svg(
    "svg.sparkline",
    { "aria-hidden": "true" },
    stretched(sides.map(line)),
    svg("line.now", { x1: now, x2: now, y2: "100%" }),
  );
}

function eventMarks(frames) {
  const mark = (frame, index) =>
    frame.events.length > 0 && h("i", { style: { left: at(index / (frames.length - 1 || 1)) } });
  return h("div.event-marks", frames.map(mark));
}

function differences({ matches, differences: found }) {
  return (
    !matches && notice("warn", ["This is not the episode that was graded.", ...found].join(" "))
  );
}

/** Says where a replay leaves steps out, and leads to them. */
function coverage({ run, kind, episode, every, frames, row }, { step }) {
  const wholeEpisode = replayLink({ id: run, kind }, episode);
  const [first, last] = [frames[0].step, frames.at(-1).step];
  const reach = Math.min(CLOSER_STEPS, Math.floor((last - first) / 4));
  const closer = withQuery(wholeEpisode, {
    start: Math.max(step - reach, 0),
    stop: step + reach,
    step,
    from: origin(),
  });
  return [
    every > 1 &&
      notice(
        "info",
        h(
          "span",
          `This is long or heavy, so one step in ${whole(every)} is shown. `,
          h("a", { href: closer }, "Look closer here"),
        ),
      ),
    (first > 0 || last < row.length) &&
      notice(
        "info",
        h(
          "span",
          `These are steps ${whole(first)} to ${whole(last)}. `,
          h(
            "a",
            { href: withQuery(wholeEpisode, { step, from: origin() }) },
            "Show the whole episode",
          ),
        ),
      ),
  ];
}
