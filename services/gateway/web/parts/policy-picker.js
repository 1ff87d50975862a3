// Choosing one policy: a bot, a stored name, or a checkpoint that is dropped in and uploaded.

import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { acceptDrops, fileInput } from "../core/files.js";
import { count } from "../core/format.js";
import { icon } from "./icons.js";
import { worded } from "./messages.js";
import { pointAt } from "./options.js";
import { policyInput, understood } from "./policy-choices.js";
import { notice, problem } from "./states.js";

export class PolicyPicker {
  #checkpoint = null;
  #files = [];

  /** `reading` comes from `readingOptions`. */
  constructor(label, value, reading, onchange = () => {}) {
    const { input, list, offer } = policyInput({ value, onchange, oninput: () => this.#forget() });
    Object.assign(this, { input, offer, onchange });
    offerAllOnClick(input);
    this.label = h("span", label);
    this.report = h("div", { "aria-live": "polite" });
    this.unused = h("div");
    this.reading = reading("How to read it");
    this.reading.element.onchange = () => this.#send();
    const files = fileInput((chosen) => this.take(chosen));
    const statistics = fileInput(([{ file }]) => this.#useStatistics(file), { multiple: false });
    const choose = { type: "button", name: "vecnormalize", onclick: () => statistics.click() };
    this.about = h(
      "div",
      { hidden: true },
      h("button", choose, icon("upload"), "Statistics"),
      this.reading.element,
    );
    this.element = h(
      "div.picker",
      h("label.field", this.label, input),
      h(
        "button.drop",
        { type: "button", onclick: () => files.click() },
        icon("upload"),
        "Drop a checkpoint, or browse",
      ),
      [files, statistics, list, this.report, this.unused, this.about],
    );
    acceptDrops(this.element, (dropped) => this.take(dropped));
  }

  /** A checkpoint and the files that belong to it, which may also come before or after it. */
  take(files) {
    return (this.taking = this.#take(files).catch((error) => patch(this.report, problem(error))));
  }

  async #take(files) {
    let found = await survey(files);
    const earlier = found.checkpoints.length && this.#checkpoint ? [] : this.#files;
    const isNew = ({ path }) => !files.some((each) => each.path === path);
    this.#files = [...earlier.filter(isNew), ...files];
    if (earlier.length) found = await survey(this.#files);
    const [first, ...others] = found.checkpoints;
    if (first) this.use(first, this.#files);
    else patch(this.report, notice("info", "Now drop in their checkpoint."));
    patch(this.unused, unused(others, first ? found.skipped : []));
  }

  use(checkpoint, files) {
    [this.#checkpoint, this.#files] = [checkpoint, files];
    patch(this.unused);
    this.#send();
  }

  /** The policy as a request names it, once any upload is done. Throws if that was refused. */
  async entrant() {
    await this.taking;
    if (!this.#checkpoint) return this.input.value.trim() || this.input.placeholder;
    this.reading.values();
    return this.#checkpoint.entrant();
  }

  #useStatistics(file) {
    this.#checkpoint.statistics = file;
    this.#checkpoint.found.options.found_statistics = false;
    this.#checkpoint.found.options.shared_statistics = false;
    this.#send();
  }

  #forget() {
    [this.#checkpoint, this.#files] = [null, []];
    this.about.hidden = true;
    patch(this.report);
    patch(this.unused);
  }

  async #send() {
    const checkpoint = this.#checkpoint;
    this.input.value = checkpoint.name;
    this.about.hidden = false;
    patch(this.report, h("p.row.muted", h("span.spinner"), "Reading it…"));
    try {
      await checkpoint.send(this.reading.values());
      await checkpoint.entrant();
      if (checkpoint !== this.#checkpoint) return;
      patch(
        this.report,
        notice("good", icon("check"), understood(checkpoint)),
        checkpoint.stored.notes.map((note) => notice("warn", worded(note))),
      );
      this.onchange();
    } catch (error) {
      if (checkpoint !== this.#checkpoint) return;
      patch(this.report, problem(error));
      pointAt(this.element, error.option);
    }
  }
}

/** A browser offers only the choices that match what is typed, so a first click clears that. */
function offerAllOnClick(input) {
  input.onpointerdown = () => {
    if (document.activeElement !== input) [input.placeholder, input.value] = [input.value, ""];
  };
  input.onblur = input.onpointercancel = () => (input.value ||= input.placeholder);
}

/** Names the checkpoints for which there was no player, and the files that belong to none. */
export function unused(checkpoints, skipped) {
  const names = (all) => all.slice(0, 5).join(", ") + (all.length > 5 ? ", …" : "");
  const extra = names(checkpoints.map(({ name }) => name));
  return [
    checkpoints.length > 0 &&
      notice(
        "warn",
        `There is no player for ${count(checkpoints.length, "more checkpoint")}: ${extra}. `,
        "A ranking takes any number.",
      ),
    skipped.length > 0 &&
      notice("warn", `Not used: ${names(skipped.map((s) => `${s.policy} (${s.reason})`))}.`),
  ];
}
