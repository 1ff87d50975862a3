// Controls for a request's options, made from their schemas.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { parse, stringify } from "../core/json.js";
import { select } from "./layout.js";
import { labelOf, worded } from "./messages.js";

const TOKEN = /"(?:[^"\\]|\\.)*"|([-+]?(?:\d+\.?\d*|\.\d+))|[A-Za-z]+/g;
const JSON_WORDS = new Map(Object.entries({ True: "true", False: "false", None: "null" }));
let made = 0;

export class Options {
  #controls = new Map();

  /** `options` come from `optionsOf`. Those named in `first` are shown, and the rest folded away. */
  constructor(options, { first = [], more = "More settings" } = {}) {
    const fields = new Map(options.map((option) => [option.name, this.#field(option)]));
    const rest = [...fields.keys()].filter((name) => !first.includes(name));
    const grid = (names) => h("div.fields", ...names.map((name) => fields.get(name)));
    this.element = h(
      "div.stack",
      grid(first),
      rest.length > 0 && h("details", h("summary", more), grid(rest)),
    );
  }

  /** Only what was filled in, so that the API's own defaults apply to the rest. */
  values() {
    const filled = [...this.#controls.keys()].map((name) => [name, this.value(name)]);
    return Object.fromEntries(filled.filter(([, value]) => value !== undefined));
  }

  value(name) {
    const { control, option } = this.#controls.get(name);
    if (control.type === "checkbox") return control.checked || undefined;
    const text = control.value.trim();
    try {
      return text ? read(text, option.kinds) : undefined;
    } catch (error) {
      throw new ApiError(`“${labelOf(name)}” ${error.message}`, 422, name);
    }
  }

  set(name, text) {
    this.#controls.get(name).control.value = text;
  }

  /** What each control holds, as it was typed. */
  get draft() {
    const held = ([name, { control }]) => [name, control[stateOf(control)]];
    return Object.fromEntries([...this.#controls].map(held));
  }

  restore(draft) {
    for (const [name, { control }] of this.#controls) {
      control[stateOf(control)] = draft[name] ?? "";
    }
    this.reveal();
  }

  /** Unfold the settings if one of them is filled in, so that none applies unseen. */
  reveal() {
    for (const { control } of this.#controls.values()) {
      if (control[stateOf(control)]) control.closest("details")?.setAttribute("open", "");
    }
  }

  /** Suggest `[value, description]` choices for an option that takes any text. */
  suggest(name, choices) {
    const list = this.#controls.get(name)?.list;
    list?.replaceChildren(...choices.map(([value, label]) => h("option", { value, label })));
  }

  #field(option) {
    const id = `option-${made++}`;
    const choices = option.kinds.flatMap(choicesOf);
    const closed = option.kinds.every((kind) => choicesOf(kind).length);
    const list = !closed && h("datalist", { id: `${id}-list` });
    const shared = { id, name: option.name, "aria-describedby": option.help && `${id}-help` };
    const usual = isEmpty(option.fallback) ? "" : shown(option.fallback);
    const control =
      option.fallback === false
        ? h("input", { ...shared, type: "checkbox" })
        : closed
          ? select([["", usual ? `${usual} (default)` : "default"], ...choices], shared)
          : h("input", {
              ...shared,
              list: list.id,
              placeholder: usual || (option.kinds[0].type === "object" ? "key=value" : ""),
              spellcheck: "false",
              autocomplete: "off",
            });
    this.#controls.set(option.name, { control, option, list: list || null });
    this.suggest(option.name, choices);
    return h(
      "div.field",
      h("label", { for: id }, labelOf(option.name)),
      control,
      list,
      option.help && h("small", { id: `${id}-help` }, worded(option.help)),
    );
  }
}

/** Open and focus the control of the option that would cure an error, where `root` has one. */
export function pointAt(root, option) {
  const control = option && root.querySelector(`[name="${CSS.escape(option)}"]`);
  if (!control) return;
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

const stateOf = (control) => (control.type === "checkbox" ? "checked" : "value");
const isEmpty = (value) =>
  value == null || (typeof value === "object" && !Object.keys(value).length);
const shown = (value) => (typeof value === "string" ? value : stringify(value));

function choicesOf(kind) {
  const values = kind.type === "boolean" ? [true, false] : (kind.enum ?? kind.const ?? []);
  return [values].flat().map((value) => [String(value), words(value)]);
}

/** JSON where the option takes it; else `a, b` for a list and `key=value` for an object. */
function read(text, kinds) {
  const takes = (...types) => kinds.find(({ type }) => types.includes(type));
  if (/^[[{]/.test(text) && takes("array", "object")) {
    if (typeof literal(text) === "string") throw new Error("is not valid JSON.");
    return literal(text);
  }
  if (takes("string")) return text;
  if (takes("boolean")) return text === "true";
  if (takes("integer", "number")) {
    const number = literal(text);
    if (!["number", "bigint"].includes(typeof number))
      throw new Error("takes a number, in digits.");
    return number;
  }
  if (takes("array")) return items(text);
  const lists = takes("object").additionalProperties?.type === "array";
  const pairs = text.split(/[\s,;]+(?=[^\s,;=]+\s*=)/).map((pair) => pair.split(/=(.*)/s, 2));
  if (pairs.some((pair) => pair.length < 2)) throw new Error("takes key=value, or JSON.");
  return Object.fromEntries(
    pairs.map(([key, value]) => [key.trim(), lists ? items(value) : literal(value.trim())]),
  );
}

const items = (text) => text.split(/,(?![^([]*[)\]])/).map((item) => literal(item.trim()));

/** The value that `text` spells in JSON, which may have Python's `.5`, `5.`, `+5` or `True`. */
function literal(text) {
  try {
    return parse(text.replace(TOKEN, asJson));
  } catch {
    return text;
  }
}

function asJson(token, number) {
  if (!number) return JSON_WORDS.get(token) ?? token;
  return number
    .replace("+", "")
    .replace(/(?<!\d)\./, "0.")
    .replace(/\.$/, ".0");
}
