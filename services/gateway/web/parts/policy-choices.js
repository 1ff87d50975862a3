// What the controls that choose policies share: names to offer, and how files are read.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { optionsOf } from "../core/schema.js";
import { Options } from "./options.js";

// The gateway finds these beside a file.
const FOUND = ["found_statistics", "normalized", "shared_statistics", "trained_env", "trained_wrap"];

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
    ...policies.reverse().map(({ names, id, source }) => [names[0] ?? id, source]),
  ];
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
  const facts = [stored.algorithm, size, normalised];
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
