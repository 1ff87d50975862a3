// What the controls that choose policies share: names to offer, and how files are read.

import { ApiError, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, whole } from "../core/format.js";
import { optionsOf } from "../core/schema.js";
import { Options } from "./options.js";

// The gateway finds these beside a file.
const FOUND = [
  "found_statistics",
  "normalized",
  "shared_statistics",
  "trained_env",
  "trained_wrap",
];
const NOT_STORED = /^(random$|scripted$|(bot|llm|mcts|league|population):)/;
const MOST_OFFERED = 5;

/** What can be offered for an environment, as `[value, description]`. */
export async function policyChoices(spec, signal) {
  const [{ policies }, { leagues }, { workers }] = await Promise.all(
    ["v1/policies", "v1/leagues", "v1/status"].map((path) => get(path, {}, signal)),
  );
  const pools = leagues
    .filter(({ env }) => env === spec?.id)
    .map(({ name }) => [`league:${name}`, "league"]);
  const bots = (spec?.bots ?? []).flatMap((bot) =>
    bot === "mcts" ? ["mcts:10", "mcts:100", "mcts:1000"] : bot,
  );
  const models = new Set(workers.flatMap(({ details }) => details.models ?? []));
  return [
    ...["random", ...bots].map((bot) => [bot, "bot"]),
    ...[...models].map((model) => [`llm:${model}`, "language model"]),
    ...pools,
    ...withLabels(policies)
      .reverse()
      .map(({ label, algorithm }) => [label, algorithm]),
  ];
}

/** After any name, this means one stored policy, whatever its file was called. */
export const idSuffix = ({ id }) => ` #${id.slice(0, 8)}`;

/** Each stored policy's label is its name, or else its file, with its id if others share that. */
function withLabels(policies) {
  const uses = Map.groupBy(
    policies.flatMap(({ names, source }) => [...names, source]),
    (text) => text,
  );
  return policies.map((policy) => {
    const { id, names, source } = policy;
    const isUnique = uses.get(source).length === 1 && !NOT_STORED.test(source);
    const file = isUnique ? source : source + idSuffix(policy);
    return { ...policy, label: names[0] ?? (source ? file : id) };
  });
}

/** Typed policies as a request names them. The API knows names and ids, but not the page's labels. */
export async function typedEntrants(texts) {
  if (texts.every((text) => NOT_STORED.test(text))) return texts;
  const policies = withLabels((await get("v1/policies")).policies);
  return texts.map((text) => {
    const [, typed, search] = text.match(/^(.*?)((?:\(search=\d+\))?)$/s);
    const isKnown = ({ id, names }) => id === typed || names.includes(typed);
    if (NOT_STORED.test(text) || policies.some(isKnown)) return text;
    const isMeant = (policy) => typed === policy.source || typed.endsWith(idSuffix(policy));
    const meant = policies.filter(isMeant);
    if (meant.length > 1) {
      const labels = meant.slice(-MOST_OFFERED).map(({ label }) => `“${label}”`);
      const message = `${whole(meant.length)} stored policies were read from ${typed}.`;
      throw new ApiError(`${message} Choose one, such as ${labels.join(" or ")}.`, 422);
    }
    return meant.length ? { policy: meant[0].id + search, name: text } : text;
  });
}

/** Returns a function that makes the controls which say how to read a file. */
export async function readingOptions(signal) {
  const options = (await optionsOf("ReadOptions", signal)).filter((o) => !FOUND.includes(o.name));
  const { workers } = await get("v1/status", {}, signal);
  const loaders = new Set(workers.flatMap(({ details }) => details.loaders ?? []));
  const choices = [...loaders].map((name) => [name, "loader"]);
  return (more) => {
    const controls = new Options(options, { more });
    controls.suggest("loader", choices);
    return controls;
  };
}

export function understood({ stored, statistics }) {
  const normalised =
    stored.normalization && `normalised${statistics ? ` by ${statistics.name}` : ""}`;
  const size = stored.parameters > 0 && count(stored.parameters, "parameter");
  const step = stored.step != null && `step ${whole(stored.step)}`;
  const facts = [stored.algorithm, size, normalised, step];
  return facts.filter(Boolean).join(" · ");
}

let lists = 0;

/** A text box with its list of choices. */
export function policyInput(attributes) {
  const list = h("datalist", { id: `policies-${lists++}` });
  const input = h("input", {
    list: list.id,
    spellcheck: "false",
    autocomplete: "off",
    ...attributes,
  });
  const offer = (choices) =>
    list.replaceChildren(...choices.map(([value, label]) => h("option", { value, label })));
  return { input, list, offer };
}
