// The players of a run, a sweep or a duel, each with a picker.

import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { icon } from "./icons.js";
import { PolicyPicker, unused } from "./policy-picker.js";

const MOST_SIDE_BY_SIDE = 12;

export class Lineup {
  #pickers = [];
  #shown = [];
  #sideBySide = 1;
  #adapted = Promise.withResolvers();

  /**
   * Without `labels` there is a player for each side. With `sideBySide`, any number may play an
   * environment that has one side.
   */
  constructor(reading, { labels, sideBySide = false } = {}) {
    Object.assign(this, { reading, labels, sideBySide });
    this.grid = h("div.pickers");
    this.buttons = h("div.row");
    this.report = h("div.stack.notices");
    this.element = h("div.stack", this.grid, this.buttons, this.report);
  }

  adapt(spec, choices) {
    Object.assign(this, { spec, choices });
    this.#show();
    this.#adapted.resolve();
  }

  get draft() {
    return { sideBySide: this.#sideBySide, pickers: this.#pickers.map((picker) => picker.draft) };
  }

  restore({ sideBySide, pickers }) {
    this.#sideBySide = sideBySide;
    pickers.forEach((draft, index) => this.#picker(index).restore(draft));
  }

  #picker(index) {
    return (this.#pickers[index] ??= new PolicyPicker("", "random", this.reading));
  }

  get #canGrow() {
    return this.sideBySide && this.spec.sides.length === 1;
  }

  #labels() {
    const length = this.#canGrow ? this.#sideBySide : this.spec.sides.length;
    const noun = this.#canGrow ? "Policy" : "Player";
    const label = (_, index) => (length > 1 ? `${noun} ${index + 1}` : "Policy");
    return this.labels ?? Array.from({ length }, label);
  }

  #show() {
    const { bots, copyable, information } = this.spec;
    this.#shown = this.#labels().map((label, index) => {
      const picker = this.#picker(index);
      // This changes the text only until someone has chosen a policy.
      picker.input.defaultValue = !index && bots.includes("scripted") ? "scripted" : "random";
      picker.label.textContent = label;
      picker.searchField.hidden = !copyable || information !== "perfect";
      picker.passOn = (others) => (this.#canGrow ? this.#seat(others) : others);
      picker.offer(this.choices);
      return picker;
    });
    const elements = this.#shown.map((picker) => picker.element);
    // Putting an element back would take the focus from it.
    if (elements.length !== this.grid.children.length) this.grid.replaceChildren(...elements);
    const button = (text, name, change) => {
      const onclick = () => this.#resize(this.#sideBySide + change);
      return h("button", { type: "button", onclick }, icon(name), text);
    };
    this.buttons.hidden = !this.#canGrow;
    patch(
      this.buttons,
      this.#sideBySide < MOST_SIDE_BY_SIDE && button("Add another", "plus", 1),
      this.#sideBySide > 1 && button("Remove the last", "cross", -1),
    );
  }

  #resize(count) {
    this.#sideBySide = Math.min(count, MOST_SIDE_BY_SIDE);
    this.#pickers.splice(this.#sideBySide);
    this.#show();
  }

  /** Share files out, a checkpoint with its own statistics for each player. */
  take(files) {
    this.taking = Promise.all([this.taking, this.#adapted.promise]).then(() => this.#take(files));
  }

  async #take(files) {
    patch(this.report);
    const found = await Promise.resolve(files)
      .then(survey)
      .catch(() => null);
    if (found?.checkpoints.length) {
      patch(this.report, unused(this.#seat(found.checkpoints), found.skipped));
    } else {
      // A picker says what is wrong with them, or finds that they belong to its checkpoint.
      await (this.#shown.findLast((picker) => picker.hasFiles) ?? this.#shown[0]).take(files);
    }
  }

  /** Give checkpoints to the players that have none, or else to all anew. Returns those left over. */
  #seat(checkpoints) {
    const free = () => this.#shown.filter((picker) => !picker.hasFiles);
    const lacking = checkpoints.length - free().length;
    if (this.#canGrow && lacking > 0) this.#resize(this.#sideBySide + lacking);
    const pickers = lacking <= 0 || this.#canGrow ? free() : this.#shown;
    checkpoints
      .slice(0, pickers.length)
      .forEach((checkpoint, index) => pickers[index].use(checkpoint, checkpoint.files));
    return checkpoints.slice(pickers.length);
  }

  async request() {
    await this.taking;
    await Promise.all(this.#shown.map((picker) => picker.taking));
    const entrants = await Promise.all(this.#shown.map((picker) => picker.entrant()));
    const hasNamesake = ({ name, policy }) =>
      name && entrants.some((other) => other.name === name && other.policy !== policy);
    const labels = this.#labels();
    const named = (entrant, index) =>
      hasNamesake(entrant)
        ? { ...entrant, name: `${entrant.name} (${labels[index].toLowerCase()})` }
        : entrant;
    return { policies: entrants.map(named) };
  }
}
