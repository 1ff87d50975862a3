// A fixed number of players, each with a picker: for runs, sweeps and duels.

import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { PolicyPicker, unused } from "./policy-picker.js";
import { problem } from "./states.js";

export class Lineup {
  #pickers = [];
  #shown = [];

  /** `labelsOf(spec)` names the players. */
  constructor(reading, labelsOf) {
    Object.assign(this, { reading, labelsOf });
    [this.grid, this.report] = [h("div.pickers"), h("div.stack.notices")];
    this.element = h("div.stack", this.grid, this.report);
  }

  adapt(spec, choices) {
    this.#shown = this.labelsOf(spec).map((label, index) => {
      const picker = (this.#pickers[index] ??= new PolicyPicker("", "random", this.reading));
      // This changes the text only until someone has chosen a policy.
      picker.input.defaultValue = !index && spec.bots.includes("scripted") ? "scripted" : "random";
      picker.label.textContent = label;
      picker.offer(choices);
      return picker;
    });
    const elements = this.#shown.map((picker) => picker.element);
    // Putting an element back would take the focus from it.
    if (elements.length !== this.grid.children.length) this.grid.replaceChildren(...elements);
  }

  /** Share files out, a checkpoint with its own statistics for each player. */
  take(files) {
    this.taking = this.#take(files).catch((error) => patch(this.report, problem(error)));
  }

  async #take(files) {
    const { checkpoints, skipped } = await survey(files);
    patch(
      this.report,
      checkpoints.length > 0 && unused(checkpoints.slice(this.#shown.length), skipped),
    );
    if (!checkpoints.length) await this.#shown[0]?.take(files);
    this.#shown.forEach((picker, index) => {
      const checkpoint = checkpoints[index];
      const own = files.filter(({ file }) => file === checkpoint?.file);
      if (checkpoint) picker.use(checkpoint, own);
    });
  }

  async request() {
    await this.taking;
    return { policies: await Promise.all(this.#shown.map((picker) => picker.entrant())) };
  }
}
