// Choosing one policy: a bot, a stored name, or a checkpoint that is dropped in and uploaded.

import { ApiError } from "../core/api.js";
import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { acceptDrops, fileInput } from "../core/files.js";
import { count } from "../core/format.js";
import { icon } from "./icons.js";
import { field } from "./layout.js";
import { worded } from "./messages.js";
import { pointAt } from "./options.js";
import { idSuffix, policyInput, typedEntrants, understood } from "./policy-choices.js";
import { notice, problem } from "./states.js";

export class PolicyPicker {
  #checkpoint = null;
  #files = [];
  /** Why the files that were dropped last cannot play. Nothing else may then play in their place. */
  #failure = null;
  /** Offers further checkpoints to other players, and returns those that none of them took. */
  passOn = (checkpoints) => checkpoints;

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
    const folder = fileInput((chosen) => this.take(chosen), { folder: true });
    const statistics = fileInput(([{ file }]) => this.#useStatistics(file), { multiple: false });
    const choose = { type: "button", name: "vecnormalize", onclick: () => statistics.click() };
    this.name = h("input", { spellcheck: "false" });
    this.search = h("input", { type: "number", min: 0, placeholder: "Simulations" });
    this.searchField = h("div", { hidden: true }, field("Its own search", this.search));
    this.about = h(
      "div",
      { hidden: true },
      field("Call it", this.name),
      this.searchField,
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
      h("button.quiet", { type: "button", onclick: () => folder.click() }, "Choose a folder"),
      [files, folder, statistics, list, this.report, this.unused, this.about],
    );
    acceptDrops(this.element, (dropped) => this.take(dropped));
  }

  /** A checkpoint and the files that belong to it, which may also come before or after it. */
  take(files) {
    this.taking = Promise.all([files, this.taking])
      .then(([chosen]) => this.#take(chosen))
      .catch((error) => this.fail(error));
    return this.taking;
  }

  get hasFiles() {
    return Boolean(this.#checkpoint);
  }

  /** A reload keeps no files, so a checkpoint comes back as the policy that was stored from it. */
  get draft() {
    const stored = !this.#failure && this.#checkpoint?.stored;
    if (stored) {
      const name = this.name.value.trim() || this.#checkpoint.name;
      return { text: name + idSuffix(stored) + this.#searchSuffix() };
    }
    if (this.#failure || this.#checkpoint) return { hasLostFiles: true };
    return { text: this.input.value === this.input.defaultValue ? null : this.input.value };
  }

  restore({ text, hasLostFiles }) {
    if (text) this.input.value = text;
    if (!hasLostFiles) return;
    this.input.value = "";
    this.fail(new ApiError("The page was reloaded. Drop the files again, or type a policy.", 422));
  }

  async #take(files) {
    let found = await survey(files);
    const earlier = found.checkpoints.length && this.#checkpoint ? [] : this.#files;
    const isNew = ({ path }) => !files.some((each) => each.path === path);
    this.#files = [...earlier.filter(isNew), ...files];
    if (earlier.length) found = await survey(this.#files);
    const [first, ...others] = found.checkpoints;
    if (!first) {
      const paths = someOf(this.#files.map(({ path }) => path));
      throw new ApiError(`There is no checkpoint among ${paths}. Drop one in too.`, 422);
    }
    this.use(first, this.#files);
    patch(this.unused, unused(this.passOn(others), found.skipped));
  }

  /** Show why nothing can play, until something else is typed or dropped. */
  fail(error) {
    this.#failure = error;
    patch(this.report, problem(error));
  }

  use(checkpoint, files) {
    if (checkpoint.name !== this.#checkpoint?.name) this.name.value = "";
    this.name.placeholder = checkpoint.name;
    this.#checkpoint = checkpoint;
    this.#files = files;
    this.#failure = null;
    patch(this.unused);
    this.#send();
  }

  /** The policy as a request names it, once any upload is done. Throws if that was refused. */
  async entrant() {
    await this.taking;
    if (this.#failure) throw this.#failure;
    if (!this.#checkpoint) {
      const [typed] = await typedEntrants([this.input.value.trim() || this.input.placeholder]);
      return typed;
    }
    this.reading.values();
    const { policy, name, step } = await this.#checkpoint.entrant();
    const search = this.#searchSuffix();
    return { policy: policy + search, name: this.name.value.trim() || name + search, step };
  }

  #searchSuffix() {
    const simulations = !this.searchField.hidden && this.search.value;
    return simulations ? `(search=${simulations})` : "";
  }

  #useStatistics(file) {
    this.#checkpoint.useStatistics(file);
    this.#send();
  }

  #forget() {
    this.#checkpoint = this.#failure = null;
    this.#files = [];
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

const someOf = (names) => names.slice(0, 5).join(", ") + (names.length > 5 ? ", …" : "");

/** Names the checkpoints for which there was no player, and the files that belong to none. */
export function unused(checkpoints, skipped) {
  const extra = someOf(checkpoints.map(({ name }) => name));
  return [
    checkpoints.length > 0 &&
      notice(
        "warn",
        `There is no player for ${count(checkpoints.length, "more checkpoint")}: ${extra}. `,
        "A ranking takes any number.",
      ),
    skipped.length > 0 &&
      notice("warn", `Not used: ${someOf(skipped.map((s) => `${s.policy} (${s.reason})`))}.`),
  ];
}
