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
import { policyInput, understood } from "./policy-choices.js";
import { problem } from "./states.js";

const MOST_SHOWN = 200;
let keys = 0;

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

  take(files) {
    patch(this.report);
    this.taking = this.read(files).catch((error) => patch(this.report, problem(error)));
  }

  async read(files) {
    const { checkpoints, skipped } = await survey(files);
    this.skipped.push(...skipped);
    this.send(checkpoints.map((checkpoint) => this.add(checkpoint.name, checkpoint)));
  }

  add(label, checkpoint, fields = {}) {
    const entry = { key: keys++, name: label, checkpoint, fields };
    // Another folder may hold a different checkpoint of the same name.
    for (let n = 2; checkpoint && this.entries.some((each) => each.name === entry.name); n++) {
      entry.name = `${label} (${n})`;
    }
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
    const [read, refused] = [[], []];
    for (const entry of this.entries) {
      try {
        const file = entry.checkpoint && {
          ...(await entry.checkpoint.entrant()),
          name: entry.name,
        };
        read.push([entry, file ?? { policy: entry.name }]);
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

const RUN_FIELDS = { algorithm: "Algorithm", env: "Environment", seed: "Seed" };

/** A pool in which each policy belongs to a training run, which a pattern reads from its path. */
export class TrainingRuns extends Pool {
  #files = [];

  /** `sharedEnv()` is the environment of all runs, if the form names one. */
  constructor(reading, sharedEnv) {
    super(reading);
    this.sharedEnv = sharedEnv;
    this.pattern = h("input", {
      placeholder: "runs/{algo}/{env}/seed{seed}",
      spellcheck: "false",
      onchange: () => this.take([]),
    });
    const help =
      "Where a folder's training runs lie. Left empty, each policy's run is typed below.";
    this.report.before(h("div.field", field("Pattern", this.pattern), h("small", help)));
  }

  async read(files) {
    const [top, ...below] = files[0]?.path.split("/") ?? [];
    if (below.length && !this.#files.length)
      this.pattern.value ||= `${top}/{algo}/{env}/seed{seed}`;
    const all = new Map([...this.#files, ...files].map((file) => [file.path, file]));
    this.#files = [...all.values()];
    if (!all.size) return;
    [this.entries, this.skipped] = [this.entries.filter((entry) => !entry.checkpoint), []];
    this.show();
    const found = await survey(this.#files, this.pattern.value.trim() || undefined);
    this.skipped = found.skipped;
    this.send(found.checkpoints.map((each) => this.add(each.name, each, { ...each.found.run })));
  }

  controls({ name: label, fields }) {
    return Object.entries(RUN_FIELDS).map(([key, title]) =>
      h("input", {
        value: fields[key],
        placeholder: title,
        "aria-label": `${title} of ${label}`,
        oninput: ({ target }) => (fields[key] = target.value.trim()),
      }),
    );
  }

  async request() {
    const { read, refused } = await this.entrants();
    const withRun = ([{ name: label, fields }, rest]) => {
      const run = { ...fields, env: fields.env || this.sharedEnv() };
      const missing = Object.keys(RUN_FIELDS).find((key) => !run[key]);
      if (missing) throw new ApiError(`Fill in “${RUN_FIELDS[missing]}” for ${label}.`, 422);
      return { ...rest, ...run };
    };
    const empty = this.skipped
      .filter(({ run }) => run)
      .map(({ run, ...why }) => withRun([{ name: why.policy, fields: run }, why]));
    const unread = refused.map((pair) => ({
      ...withRun(pair),
      step: pair[0].checkpoint.found.step,
    }));
    return { env: null, policies: read.map(withRun), skipped: [...empty, ...unread] };
  }
}
