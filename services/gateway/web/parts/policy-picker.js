// Choosing one policy: a bot, a stored name, or a checkpoint that is dropped in and uploaded.

import { get, json } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { icon } from "./icons.js";
import { field, select } from "./layout.js";
import { notice } from "./states.js";

const STATISTICS = /norm.*\.pkl$/i;
const STEP_IN_NAME = /(?:^|[_\-=]|step|iter|epoch)(\d{1,15})(?:_?steps?)?\.\w+$/;
const ACTIVATIONS = ["tanh", "relu", "elu", "leaky_relu", "gelu", "silu"];
const OUTPUTS = ["logits", "probabilities", "values", "actions"];
let pickers = 0;

/** What can be offered for an environment, as `[value, description]`. */
export async function policyChoices(spec, signal) {
  const [{ policies }, { leagues }] = await Promise.all(
    ["v1/policies", "v1/leagues"].map((path) => get(path, {}, signal)),
  );
  const pools = leagues
    .filter(({ env }) => env === spec.id)
    .map(({ name }) => [`league:${name}`, "league"]);
  const bots = spec.bots.flatMap((bot) =>
    bot === "mcts" ? ["mcts:10", "mcts:100", "mcts:1000"] : bot,
  );
  const stored = policies.reverse().map(({ names, id, source }) => [names[0] ?? id, source]);
  return [...["random", ...bots].map((bot) => [bot, "bot"]), ...pools, ...stored];
}

export class PolicyPicker {
  #checkpoint = null;
  #statistics = null;
  #upload = null;

  constructor(label, value, onchange = () => {}) {
    const list = `policies-${pickers++}`;
    this.onchange = onchange;
    this.choices = h("datalist", { id: list });
    this.input = h("input", {
      list,
      value,
      spellcheck: "false",
      autocomplete: "off",
    });
    this.input.oninput = () => this.#forget();
    this.input.onchange = onchange;
    offerAllOnClick(this.input);
    this.label = h("span", label);
    this.report = h("div", { "aria-live": "polite" });
    this.reading = readingOptions(() => this.#send());
    const files = h("input", { type: "file", multiple: true, hidden: true });
    files.onchange = () => {
      this.take([...files.files]);
      files.value = "";
    };
    this.element = h(
      "div.picker",
      h("label.field", this.label, this.input),
      h(
        "button.drop",
        { type: "button", onclick: () => files.click() },
        icon("upload"),
        "Drop a checkpoint, or browse",
      ),
      [files, this.choices, this.report, this.reading],
    );
    acceptDrops(this.element, (dropped) => this.take(dropped));
  }

  offer(choices) {
    patch(
      this.choices,
      choices.map(([value, label]) => h("option", { value, label })),
    );
  }

  /** A checkpoint, its VecNormalize statistics, or both. */
  take(files) {
    const checkpoint = files.find((file) => !STATISTICS.test(file.name));
    const statistics = files.find((file) => STATISTICS.test(file.name));
    // Statistics belong to the checkpoint that they came with, or before.
    this.#statistics = statistics ?? (this.#checkpoint ? null : this.#statistics);
    this.#checkpoint = checkpoint ?? this.#checkpoint;
    if (this.#checkpoint) this.#send();
    else if (statistics) patch(this.report, notice("info", "Now drop in their checkpoint."));
  }

  /** The policy as a request names it, once any upload is done. Throws if that was refused. */
  async entrant() {
    if (!this.#upload) return this.input.value.trim() || this.input.placeholder;
    return { policy: (await this.#upload).id, name: this.#checkpoint.name };
  }

  #forget() {
    this.#checkpoint = this.#statistics = this.#upload = null;
    this.reading.hidden = true;
    patch(this.report);
  }

  async #send() {
    const upload = (this.#upload = store(
      this.#checkpoint,
      this.#statistics,
      optionsOf(this.reading),
    ));
    this.input.value = this.#checkpoint.name;
    this.reading.hidden = false;
    patch(this.report, h("p.row.muted", h("span.spinner"), "Reading it…"));
    const report = await upload.then(understood, (error) => notice("bad", error.message));
    if (upload !== this.#upload) return;
    patch(this.report, report);
    this.onchange();
  }
}

/** A browser offers only the choices that match what is typed, so a first click clears that. */
function offerAllOnClick(input) {
  input.onpointerdown = () => {
    if (document.activeElement !== input) [input.placeholder, input.value] = [input.value, ""];
  };
  input.onblur = input.onpointercancel = () => (input.value ||= input.placeholder);
}

export function acceptDrops(element, take) {
  const hover = (over) => (event) => {
    event.preventDefault();
    event.stopPropagation();
    element.classList.toggle("dropping", over);
  };
  element.ondragover = hover(true);
  element.ondragleave = hover(false);
  element.ondrop = (event) => {
    hover(false)(event);
    if (event.dataTransfer.files.length) take([...event.dataTransfer.files]);
  };
}

/** Dropped files, shared out among pickers: one checkpoint each, and the statistics for all. */
export function shareOut(files, pickers) {
  const statistics = files.filter((file) => STATISTICS.test(file.name));
  const checkpoints = files.filter((file) => !statistics.includes(file));
  if (!checkpoints.length) pickers[0]?.take(statistics);
  checkpoints.forEach((file, index) => pickers[index]?.take([file, ...statistics]));
}

function store(checkpoint, statistics, options) {
  const body = new FormData();
  const step = checkpoint.name.match(STEP_IN_NAME)?.[1];
  body.append("options", JSON.stringify({ ...options, step: step && Number(step) }));
  body.append("file", checkpoint);
  if (statistics) body.append("vecnormalize", statistics);
  const query = { source: checkpoint.name };
  return json("v1/policies", { method: "POST", query, body, patient: false });
}

function understood({ algorithm, parameters, normalization, notes }) {
  const facts = [algorithm, count(parameters, "parameter"), normalization && "normalised"];
  return [
    notice("good", icon("check"), facts.filter(Boolean).join(" · ")),
    notes.map((note) => notice("warn", note)),
  ];
}

function readingOptions(onchange) {
  const choice = (name, values) => select([["", "as saved"], ...values.map((v) => [v])], { name });
  return h(
    "details",
    { hidden: true, onchange },
    h("summary", "How to read it"),
    h(
      "div.fields",
      field("Activation", choice("activation", ACTIVATIONS)),
      field("Output", choice("output", OUTPUTS)),
      field("Actor's prefix", h("input", { name: "actor" })),
      field("Frame stack", h("input", { name: "frame_stack", type: "number", min: 1 })),
      field("Wrap", choice("wrap", ["atari"])),
      field(
        "Allow unnormalised",
        select(
          [
            ["", "no"],
            ["true", "yes"],
          ],
          { name: "allow_unnormalized" },
        ),
      ),
    ),
  );
}

function optionsOf(reading) {
  const given = [...reading.querySelectorAll("[name]")].filter((control) => control.value);
  return Object.fromEntries(given.map((control) => [control.name, control.value]));
}
