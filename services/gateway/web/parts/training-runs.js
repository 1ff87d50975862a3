// A comparison's policies. Each belongs to a training run, which a pattern reads from its path.

import { ApiError } from "../core/api.js";
import { survey } from "../core/checkpoints.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { stringify } from "../core/json.js";
import { field } from "./layout.js";
import { freeNumber, Pool } from "./pool.js";
import { notice } from "./states.js";

const RUN_FIELDS = { algorithm: "Algorithm", env: "Environment", seed: "Seed" };
const USUAL_LAYOUT = "{algo}/{env}/seed{seed}";
const MOST_UNMATCHED = 10;

const isSame = (one, other) => one.size === other.size && one.lastModified === other.lastModified;

export class TrainingRuns extends Pool {
  /** Every file that was dropped, by its path. */
  #files = new Map();
  /** The entry of each checkpoint that was ever found, by its path, with what was typed for it. */
  #known = new Map();
  #unmatched = [];
  #guessedPattern = "";
  #failure = null;

  /** `sharedEnv()` is the environment of all runs, if the form names one. */
  constructor(reading, sharedEnv) {
    super(reading);
    this.sharedEnv = sharedEnv;
    this.pattern = h("input", {
      placeholder: `runs/${USUAL_LAYOUT}`,
      spellcheck: "false",
      onchange: () => this.take([]),
    });
    const help =
      "Where a folder's training runs lie. Left empty, each policy's run is typed below.";
    this.report.before(h("div.field", field("Pattern", this.pattern), h("small", help)));
  }

  get draft() {
    return { ...super.draft, pattern: this.pattern.value, guessedPattern: this.#guessedPattern };
  }

  restore(draft) {
    super.restore(draft);
    this.pattern.value = draft.pattern;
    this.#guessedPattern = draft.guessedPattern;
  }

  async read(files) {
    this.#keep(files);
    if (!this.#files.size) return;
    const listed = new Set(this.entries);
    this.entries = this.entries.filter((entry) => !entry.checkpoint);
    this.skipped = [];
    this.#failure = null;
    this.show();
    const all = [...this.#files].map(([path, file]) => ({ path, file }));
    const found = await survey(all, this.pattern.value.trim() || undefined).catch((error) => {
      throw (this.#failure = error);
    });
    this.skipped = found.skipped;
    this.#unmatched = found.unmatched ?? [];
    patch(this.report, this.#unmatched.length > 0 && leftOut(this.#unmatched));
    this.send(found.checkpoints.map((each) => this.#enter(each, listed)).filter(Boolean));
  }

  /** Add files to the earlier ones. A folder is numbered if it would replace any of those. */
  #keep(files) {
    const moved = (path, suffix) => {
      const [top, ...below] = suffix && !path.includes("/") ? ["files", path] : path.split("/");
      return [top + suffix, ...below].join("/");
    };
    const replaces = (path, file) => this.#files.has(path) && !isSame(this.#files.get(path), file);
    for (const drop of Map.groupBy(files, ({ path }) => path.match(/^.*?\/|/)[0]).values()) {
      const number = freeNumber((n) =>
        drop.some(({ path, file }) => replaces(moved(path, n), file)),
      );
      for (const { path, file } of drop) this.#files.set(moved(path, number), file);
    }
    const inFolders = [...this.#files.keys()].filter((path) => path.includes("/"));
    const tops = [...new Set(inFolders.map((path) => path.split("/")[0]))];
    const hasFolder = files.some(({ path }) => path.includes("/"));
    if (hasFolder && this.pattern.value === this.#guessedPattern) {
      this.#guessedPattern = `${tops.length > 1 ? "*" : tops[0]}/${USUAL_LAYOUT}`;
      this.pattern.value = this.#guessedPattern;
    }
  }

  /** List a checkpoint, unless the user removed it. Returns its entry if it must be uploaded. */
  #enter(checkpoint, listed) {
    const earlier = this.#known.get(checkpoint.name);
    if (earlier?.removed) return null;
    if (
      listed.has(earlier) &&
      stringify(earlier.checkpoint.found) === stringify(checkpoint.found)
    ) {
      this.entries.push(earlier);
      return null;
    }
    const entry = this.add(checkpoint.name, checkpoint);
    entry.fields = earlier?.fields ?? {};
    this.#known.set(checkpoint.name, entry);
    return entry;
  }

  controls(entry) {
    return Object.entries(RUN_FIELDS).map(([key, title]) =>
      h("input", {
        value: runOf(entry)[key],
        placeholder: title,
        "aria-label": `${title} of ${entry.name}`,
        oninput: ({ target }) => (entry.fields[key] = target.value.trim()),
      }),
    );
  }

  async request() {
    await this.taking;
    if (this.#failure) throw this.#failure;
    const { read, refused } = await this.entrants();
    const withRun = ([entry, rest]) => ({ ...rest, ...this.#complete(runOf(entry), entry.name) });
    const empty = this.skipped
      .filter(({ run }) => run)
      .map(({ run, ...why }) => ({ ...why, ...this.#complete(run, why.policy) }));
    const unread = refused.map((pair) => ({
      ...withRun(pair),
      step: pair[0].checkpoint.found.step,
    }));
    const skipped = [...empty, ...unread];
    return { env: null, policies: read.map(withRun), skipped, unmatched: this.#unmatched };
  }

  #complete(own, label) {
    const shared = this.sharedEnv();
    if (shared && own.env && own.env !== shared) {
      const message =
        `The form's environment is ${shared}, but that of ${label} is ${own.env}. ` +
        "Empty the form's box, or write * for {env} in the pattern.";
      throw new ApiError(message, 422, "env");
    }
    const run = { ...own, env: own.env || shared };
    const missing = Object.keys(RUN_FIELDS).find((key) => !run[key]);
    if (missing) throw new ApiError(`Fill in “${RUN_FIELDS[missing]}” for ${label}.`, 422);
    return run;
  }
}

/** What was typed for an entry wins over what the pattern read. */
const runOf = ({ checkpoint, fields }) => ({ ...checkpoint?.found.run, ...fields });

function leftOut(paths) {
  const more = paths.length - MOST_UNMATCHED;
  return notice(
    "warn",
    "These paths do not match the pattern, and will be left out: ",
    paths.slice(0, MOST_UNMATCHED).join(", "),
    more > 0 ? `, and ${count(more, "other")}.` : ".",
  );
}
