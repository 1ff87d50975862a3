// Any number of policies, by name, as files or as whole folders: for rankings and comparisons.

import { ApiError } from "../core/api.js";
import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { fileInput } from "../core/files.js";
import { count, whole } from "../core/format.js";
import { icon } from "./icons.js";
import { skippedFiles } from "./jobs.js";
import { field, name, select } from "./layout.js";
import { errorText } from "./messages.js";
import { policyInput, typedEntrants, understood } from "./policy-choices.js";
import { notice, problem } from "./states.js";

const MOST_SHOWN = 200;
let keys = 0;

/** The first of "", " (2)", " (3)" and so on that is not taken. */
export function freeNumber(isTaken) {
  let suffix = "";
  for (let number = 2; isTaken(suffix); number++) suffix = ` (${number})`;
  return suffix;
}

export class Pool {
  /** Each has a `name`, a `checkpoint` if it is a file, and the `fields` of its entrant. */
  entries = [];
  skipped = [];
  sides = [];

  constructor(reading, { keepsSides = false } = {}) {
    const { input, list, offer } = policyInput({ placeholder: "A bot or a stored name" });
    Object.assign(this, { input, offer, keepsSides });
    input.onkeydown = ({ key }) => {
      if (key === "Enter") this.#addNamed();
    };
    this.reading = reading("How to read the files");
    this.reading.element.onchange = () => this.send(this.entries);
    [this.list, this.report] = [h("div.stack.notices"), h("div")];
    const browse = (text, folder) => {
      const files = fileInput((chosen) => this.take(chosen), { folder });
      const press = { type: "button", onclick: () => files.click() };
      return [h("button.drop", press, icon("upload"), text), files];
    };
    const add = h(
      "button",
      { type: "button", onclick: () => this.#addNamed() },
      icon("plus"),
      "Add",
    );
    this.element = h(
      "div.stack",
      h("div.pickers", browse("Drop or choose a folder", true), browse("Drop or choose files")),
      h("div.adder", field("Add a policy", input), add, list),
      [this.report, this.list, this.reading.element],
    );
    this.show();
  }

  adapt(spec, choices) {
    this.sides = this.keepsSides && spec?.sides.length > 1 ? spec.sides : [];
    this.offer(choices);
    this.show();
  }

  get draft() {
    const named = this.entries.filter((entry) => !entry.checkpoint);
    const lostFiles = this.entries.length - named.length;
    return { named, lostFiles, text: this.input.value, reading: this.reading.draft };
  }

  restore({ named, lostFiles, text, reading }) {
    for (const entry of named) this.add(entry.name).fields = entry.fields;
    this.input.value = text;
    this.reading.restore(reading);
    const warning = `A reload keeps no files. Drop the ${count(lostFiles, "checkpoint")} again.`;
    patch(this.report, lostFiles > 0 && notice("warn", warning));
    this.show();
  }

  take(files) {
    this.taking = Promise.all([files, this.taking])
      .then(([chosen]) => {
        patch(this.report);
        return this.read(chosen);
      })
      .catch((error) => patch(this.report, problem(error)));
  }

  async read(files) {
    const { checkpoints, skipped } = await survey(files);
    this.skipped.push(...skipped);
    // Another training run may use the same names. All of its files then get one number, so that
    // they make one curve.
    const taken = new Set(this.entries.map((entry) => entry.name));
    const number = freeNumber((suffix) =>
      checkpoints.some((each) => taken.has(each.name + suffix)),
    );
    this.send(checkpoints.map((checkpoint) => this.add(checkpoint.name + number, checkpoint)));
  }

  add(label, checkpoint) {
    const entry = { key: keys++, name: label, checkpoint, fields: {} };
    this.entries.push(entry);
    return entry;
  }

  send(entries) {
    try {
      const options = this.reading.values();
      for (const { checkpoint } of entries) checkpoint?.send(options).then(() => this.show());
    } catch (error) {
      patch(this.report, problem(error));
    }
    this.show();
  }

  /** Files that were refused are left out, and listed with the results. */
  async request() {
    const { read, refused } = await this.entrants();
    const policies = read.map(([entry, entrant]) => ({
      ...entrant,
      side: (this.sides.length && entry.fields.side) || undefined,
      optional: Boolean(entry.checkpoint),
    }));
    return { policies, skipped: [...this.skipped, ...refused.map(([, why]) => why)] };
  }

  async entrants() {
    this.#addNamed();
    await this.taking;
    this.reading.values();
    const read = [];
    const refused = [];
    const named = this.entries.filter((entry) => !entry.checkpoint);
    const typed = await typedEntrants(named.map((entry) => entry.name));
    for (const entry of this.entries) {
      if (!entry.checkpoint) {
        const entrant = typed[named.indexOf(entry)];
        read.push([entry, typeof entrant === "string" ? { policy: entrant } : entrant]);
        continue;
      }
      try {
        read.push([entry, { ...(await entry.checkpoint.entrant()), name: entry.name }]);
      } catch (error) {
        if (error.status >= 500) throw error; // The file may be sound.
        refused.push([entry, { policy: entry.name, reason: error.message }]);
      }
    }
    if (!read.length) throw new ApiError("Add a folder, files or names to play.", 422);
    return { read, refused };
  }

  #addNamed() {
    const label = this.input.value.trim();
    if (label) this.add(label);
    this.input.value = "";
    this.show();
  }

  /** Uploads end in bursts, so the list is drawn once a frame. */
  show() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const files = this.entries.map((entry) => entry.checkpoint).filter(Boolean);
      const waiting = files.filter(({ stored, error }) => !stored && !error).length;
      const refused = files.filter(({ error }) => error).length;
      const facts = [
        `${whole(this.entries.length - refused - waiting)} ready`,
        waiting && `${whole(waiting)} uploading`,
        refused && `${count(refused, "file")} refused, to be left out`,
        this.entries.length > MOST_SHOWN && `the first ${MOST_SHOWN} are listed`,
      ];
      this.reading.element.hidden = !files.length;
      patch(
        this.list,
        this.entries.length > 0 && [
          h("p.muted", { role: "status" }, facts.filter(Boolean).join(" · ")),
          h("ul.pool", ...this.entries.slice(0, MOST_SHOWN).map((entry) => this.#line(entry))),
        ],
        skippedFiles(this.skipped),
      );
    });
  }

  /** A folder's files are mostly refused for one cause, which is spelled out only once. */
  #refusal(entry) {
    const { error } = entry.checkpoint;
    const first = this.entries.find((each) => each.checkpoint?.error?.message === error.message);
    return first === entry ? errorText(error) : `Refused, for the same cause as ${first.name}.`;
  }

  #line(entry) {
    const { checkpoint } = entry;
    const remove = () => {
      entry.removed = true;
      this.entries = this.entries.filter((each) => each !== entry);
      this.show();
    };
    const state = checkpoint?.error
      ? h("span.refused", this.#refusal(entry))
      : checkpoint && h("span.muted", checkpoint.stored ? understood(checkpoint) : "Reading it…");
    const press = { type: "button", "aria-label": `Remove ${entry.name}`, onclick: remove };
    return h(
      "li",
      { "data-key": entry.key },
      h("div.two-lines", name(entry.name), state),
      h("div.row", this.controls(entry)),
      h("button.quiet.square", press, icon("cross")),
    );
  }

  controls(entry) {
    const onchange = ({ target }) => (entry.fields.side = target.value);
    const options = [["", "Any side"], ...this.sides.map((side) => [side.name])];
    const attributes = { "aria-label": `Side of ${entry.name}`, onchange };
    return this.sides.length > 0 && select(options, attributes, entry.fields.side);
  }
}
