// Stored policies: what each is, where it played, and deleting it.

import { downloadLink, get, json } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { ago, compact, count, hasWords, whole } from "../core/format.js";
import { lastVisit, path, remember } from "../core/links.js";
import { endGame, gamesAgainst } from "../core/saved-games.js";
import { confirmed } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { titleOf } from "../parts/jobs.js";
import { card, heading, name, table } from "../parts/layout.js";
import { worded } from "../parts/messages.js";
import { empty, notice, problem } from "../parts/states.js";
import { JobList } from "./jobs.js";

const MOST_ROWS = 500;
const MOST_LOST = 5;

const nameOf = (policy) => policy.names[0] ?? policy.source ?? policy.id;
const size = (policy) => `${compact(policy.size / 1e6)} MB`;
const shapes = (policy) => `${policy.observations} → ${policy.actions}`;
const textsOf = (policy) => [
  policy.id,
  ...policy.names,
  policy.source,
  policy.algorithm,
  policy.trained_env,
  shapes(policy),
  policy.step != null && `${policy.step} ${whole(policy.step)}`,
];

export async function policiesView(root, { query, signal }) {
  const { policies } = await get("v1/policies", {}, signal);
  const list = h("section.card.flush");
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter policies",
  });
  filter.value = query.get("filter") ?? "";
  filter.oninput = () => {
    const wanted = filter.value.trim();
    const found = policies.filter((policy) => hasWords(wanted, textsOf(policy))).reverse();
    remember({ filter: wanted });
    patch(
      list,
      found.length
        ? table(COLUMNS, found.slice(0, MOST_ROWS))
        : empty("No policies", "A checkpoint is stored when it is dropped into a new job."),
      found.length > MOST_ROWS &&
        notice("info", `The newest ${MOST_ROWS} are shown: filter to find others.`),
    );
  };
  const facts = [`${whole(policies.length)} stored, newest first.`];
  root.replaceChildren(heading({ title: "Policies", facts, actions: filter }), list);
  filter.oninput();
}

const title = (policy) =>
  h(
    "a.two-lines",
    { href: path`#/policies/${policy.id}` },
    h("strong", name(nameOf(policy))),
    h("span.muted", name(shapes(policy))),
  );

const COLUMNS = [
  ["Policy", title, "grow"],
  ["Algorithm", (policy) => name(policy.algorithm)],
  ["Step", (policy) => whole(policy.step), "number wide"],
  ["Size", size, "number wide"],
  ["Stored", (policy) => h("span.muted", ago(policy.created)), "number wide"],
];

export async function policyView(root, { params, signal }) {
  const policy = await get(path`v1/policies/${params.policy}`, {}, signal);
  const address = path`v1/policies/${policy.id}`;
  const file = { href: downloadLink(`${address}/file`), download: `${policy.id}.safetensors` };
  const played = new JobList(signal);
  const facts = Object.entries({
    Id: policy.id,
    Names: policy.names.join(", "),
    "Read from": policy.source,
    Algorithm: policy.algorithm,
    Loader: policy.network.loader,
    "Trained on": policy.trained_env,
    "Training step": policy.step != null && whole(policy.step),
    Observations: policy.observations,
    Actions: policy.actions,
    Layers: policy.layers.join(", "),
    Activation: policy.activation,
    Parameters: policy.parameters > 0 && whole(policy.parameters),
    Normalised: policy.normalization && `by ${policy.normalization} statistics`,
    Wrappers: policy.wrap,
    "Frame stack": policy.frame_stack > 1 && policy.frame_stack,
    Memory: policy.state_bytes > 0 && count(policy.state_bytes, "byte"),
  });
  const fact = ([label, value]) => value && h("div", h("dt", label), h("dd", value));
  root.replaceChildren(
    heading({
      title: nameOf(policy),
      back: ["Policies", lastVisit("#/policies")],
      facts: [size(policy), ago(policy.created)],
      actions: [
        h("a.button", file, icon("download"), "Download"),
        h("button.danger", { onclick: () => remove(policy, address) }, "Delete"),
      ],
    }),
    h("div.stack.notices", ...policy.notes.map((note) => notice("warn", worded(note)))),
    card("What it is", null, h("dl.settings", facts.map(fact))),
    h("h2", "Where it played"),
    played.element,
  );
  played.show({ policy: policy.id });
}

async function remove(policy, address) {
  const question = `Delete ${nameOf(policy)}?`;
  const request = (query) => json(address, { method: "DELETE", query });
  for (const game of gamesAgainst(policy.id)) {
    const about = h("p", `Your ${game} game against it is still open, and must be ended first.`);
    if (!(await confirmed(question, about, "End the game", () => endGame(game)))) return;
  }
  try {
    const { lost_replays: lost } = await request({ dry_run: true });
    const names = lost.slice(0, MOST_LOST).map(titleOf).join(", ");
    const loss = lost.length
      ? `Its games in ${count(lost.length, "job")} keep their results, but can no longer be replayed: ${names}.`
      : "No stored job needs it for replays.";
    if (await confirmed(question, h("p", loss), "Delete", () => request())) {
      location.hash = lastVisit("#/policies");
    }
  } catch (error) {
    confirmed(question, problem(error));
  }
}
