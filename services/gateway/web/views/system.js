import { plot, points, scale, stretched } from "../charts/axes.js";
import { h, patch, svg } from "../core/dom.js";
import { NONE, compact, percent, sentence, whole } from "../core/format.js";
import { poll } from "../core/live.js";
import { badge, card, heading, meter, name, stats, table } from "../parts/layout.js";
import { worded } from "../parts/messages.js";
import { notice } from "../parts/states.js";

const HISTORY_SECONDS = 60;
const ROLES = {
  gateway: { job: "Takes requests", queue: "runs", waiting: "Unfinished jobs" },
  env: { job: "Steps environments", queue: "shards", waiting: "Shards to play" },
  policy: { job: "Runs networks", queue: "questions", waiting: "Batches to answer" },
  grader: { job: "Scores and schedules", queue: "outcomes", waiting: "Shards to grade" },
};

export async function systemView(root, { signal }) {
  let history = [];
  const outage = () =>
    patch(
      root,
      heading({ title: "System", facts: [location.host] }),
      notice("bad", "The gateway or its store does not answer, so no role's state is known."),
    );
  for await (const status of poll("v1/status", {}, 1000, signal, outage)) {
    const now = performance.now() / 1000;
    history = [...history, [now, status.steps_per_second]].filter(
      ([time]) => time >= now - HISTORY_SECONDS,
    );
    patch(
      root,
      heading({ title: "System", facts: [`Scrimmage ${status.version}`, location.host] }),
      advice(status),
      h(
        "div.quarters",
        Object.keys(ROLES).map((each) => role(each, status)),
      ),
      addingWorkers(status),
      card(
        "Steps a second",
        h("strong.big", compact(Math.round(status.steps_per_second))),
        throughput(history, now),
      ),
      card(
        "Workers",
        whole(status.workers.length),
        table(WORKER_COLUMNS, status.workers.toSorted(byRole)),
      ),
    );
  }
}

function advice({ roles, advice }) {
  if (!advice.length) return notice("good", "Every role is up, and nothing is waiting.");
  const tone = Object.values(roles).every(({ workers }) => workers) ? "warn" : "bad";
  return h(
    "div.stack.notices",
    advice.map((text) => notice(tone, worded(text))),
  );
}

function role(id, { roles, queues, bottleneck }) {
  const [{ workers, busy }, { job, queue, waiting }] = [roles[id], ROLES[id]];
  const flag = workers ? id === bottleneck && badge("warn", "Bottleneck") : badge("bad", "Down");
  return h(
    "section.card.role",
    h("header", h("span.two-lines", h("h2", sentence(id)), h("span.muted", job)), flag),
    stats([
      ["Workers", whole(workers)],
      ["Busy", percent(busy)],
    ]),
    meter(busy, id === bottleneck && "warn"),
    h("p.spread", h("span.muted", waiting), h("b", whole(queues[queue]))),
  );
}

function addingWorkers({ roles }) {
  const command = (id) =>
    roles[id].add_command &&
    h("div", h("dt", sentence(id)), h("dd", h("code", roles[id].add_command)));
  return card("Add a worker", null, h("dl.commands", Object.keys(ROLES).map(command)));
}

function throughput(history, now) {
  const x = scale([-HISTORY_SECONDS, 0], { ticks: 6 });
  const y = scale([0, 10, ...history.map(([, rate]) => rate * 1.1)], { ticks: 4 });
  const line = history.map(([time, rate]) => [x.share(time - now), y.share(rate)]);
  return plot(
    { x, y, label: "Steps a second over the last minute", xTitle: "Seconds from now" },
    stretched(
      svg("polygon.band", { points: points([[line[0][0], 0], ...line, [1, 0]]) }),
      svg("polyline.line", { points: points(line) }),
    ),
  );
}

const byRole = (a, b) => `${a.roles} ${a.id}`.localeCompare(`${b.roles} ${b.id}`);

const WORKER_COLUMNS = [
  ["Roles", (worker) => worker.roles.join(" + ")],
  ["Host", (worker) => name(worker.host), "wide"],
  ["Process", (worker) => worker.pid, "wide"],
  ["Id", (worker) => h("code", worker.id), "wide"],
  ["Loaders", (worker) => name(worker.details.loaders?.join(", ") || NONE), "wide"],
  [
    "Steps a second",
    (worker) =>
      compact(worker.roles.includes("env") ? Math.round(worker.rates["env.steps"] ?? 0) : null),
    "number",
  ],
  ["Live sessions", (worker) => whole(worker.details.sessions), "number wide"],
  ["Steps", (worker) => compact(worker.totals["env.steps"]), "number"],
];
