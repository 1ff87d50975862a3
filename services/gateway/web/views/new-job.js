// The form that starts each kind of job.

import { get, post } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { acceptDrops } from "../core/files.js";
import { count, sentence } from "../core/format.js";
import { stringify } from "../core/json.js";
import { forgetForm, isKept, keptForm } from "../core/kept-forms.js";
import { jobLink, path, remember, withQuery } from "../core/links.js";
import { optionsOf } from "../core/schema.js";
import { exploitability } from "../parts/exploitability.js";
import { icon } from "../parts/icons.js";
import { card, field, heading, segments } from "../parts/layout.js";
import { Lineup } from "../parts/lineup.js";
import { Options, pointAt } from "../parts/options.js";
import { policyChoices, readingOptions, typedEntrants } from "../parts/policy-choices.js";
import { Pool } from "../parts/pool.js";
import { problem, waiting } from "../parts/states.js";
import { taskPicker } from "../parts/tasks.js";
import { TrainingRuns } from "../parts/training-runs.js";

const BUILT_IN = ["cartpole", "connect4", "tictactoe", "empire", "lanes", "llm-control"];
// The form's own controls fill these in.
const OWN_FIELDS = ["env", "policies", "skipped", "unmatched", "scores"];

export const KINDS = {
  run: {
    about: "How good is it? Play episodes, and grade each policy with a 95% interval.",
    model: "RunRequest",
    first: ["episodes", "precision", "seed", "name"],
    policies: (reading) => new Lineup(reading, { sideBySide: true }),
    suites: true,
  },
  ranking: {
    about: "Which is really best? Rate any number of policies.",
    model: "RankingRequest",
    first: ["best", "precision", "league", "name"],
    policies: (reading) => new Pool(reading, { keepsSides: true }),
    suites: true,
  },
  comparison: {
    about: "Is my method better? Compare algorithms over training seeds and environments.",
    model: "ComparisonRequest",
    first: ["episodes", "checkpoint", "curves", "name"],
    policies: (reading, env) => new TrainingRuns(reading, env),
    env: "",
  },
  duel: {
    about: "Test a new policy against an old one, and stop once the result is sure.",
    model: "DuelRequest",
    first: ["not_worse", "max_games", "name"],
    policies: (reading) => new Lineup(reading, { labels: ["New policy", "Old policy"] }),
    suites: true,
  },
  sweep: {
    about: "Play the same policies in each setting of the environment.",
    model: "SweepRequest",
    first: ["sweep", "episodes", "name"],
    policies: (reading) => new Lineup(reading),
    env: "Pendulum-v1",
  },
  exploit: {
    about: "See how much a best response gains against each policy, in a small game.",
    model: "ExploitRequest",
    first: ["actions"],
    policies: (reading) => new Pool(reading),
    env: "tictactoe",
  },
};

export async function newJobView(root, { params: { kind = "run" }, query, signal }) {
  if (!Object.hasOwn(KINDS, kind)) return location.replace("#/new/run");
  const { about, model, env = "connect4" } = KINDS[kind];
  const options = (await optionsOf(model, signal)).filter((o) => !OWN_FIELDS.includes(o.name));
  const reading = await readingOptions(signal);
  const form = keptForm(kind, root, () => new JobForm(kind, env, options, reading));
  const choose = (other) => {
    const carried = isKept(other) ? null : form.typedEnv;
    if (other !== kind) location.hash = withQuery(`#/new/${other}`, { env: carried });
  };
  const clear = () => {
    forgetForm(kind);
    remember({});
    dispatchEvent(new HashChangeEvent("hashchange"));
  };
  const actions = h("button", { onclick: clear }, "Clear the form");
  const kinds = Object.keys(KINDS).map((each) => [each, sentence(each)]);
  root.classList.add("narrow");
  root.replaceChildren(
    heading({ title: `New ${kind}`, back: ["Jobs", "#/jobs"], facts: [about], actions }),
    segments("Kind of job", kinds, kind, choose),
    form.element,
    form.result,
  );
  await form.open(query.get("env"), signal);
}

class JobForm {
  servers = [];

  constructor(kind, env, options, reading) {
    this.kind = kind;
    this.env = h("input", {
      name: "env",
      list: "envs",
      value: env,
      required: kind !== "comparison",
      placeholder: kind === "comparison" && "Each run's own, from its path",
      spellcheck: "false",
      onchange: () => this.#chooseEnv(this.env.value),
    });
    this.options = new Options(options, { first: KINDS[kind].first });
    this.options.element.onchange = ({ target }) => {
      if (["env_args", "task"].includes(target.name)) this.describe();
    };
    this.policies = KINDS[kind].policies(reading, () => this.env.value.trim());
    this.envs = h("datalist", { id: "envs" });
    this.shortcuts = h("div.stack");
    this.about = h("div");
    this.tasks = h("div");
    this.outcome = h("div");
    this.result = h("div.stack");
    this.start = h("button.primary", icon("play"), `Start ${kind}`);
    this.element = h(
      "form.stack",
      { onsubmit: (event) => this.#submit(event), onkeydown: onlyTheButtonSubmits },
      card(
        "Environment",
        null,
        this.shortcuts,
        field("Any id, from Gymnasium, PettingZoo or OpenSpiel too", this.env),
        this.envs,
        this.about,
        this.tasks,
      ),
      card("Policies", null, this.policies.element),
      card("Settings", null, this.options.element),
      this.outcome,
      h("div.row", this.start),
    );
    acceptDrops(this.element, (files) => this.policies.take(files));
  }

  get draft() {
    return { env: this.env.value, options: this.options.draft, policies: this.policies.draft };
  }

  restore({ env, options, policies }) {
    this.env.value = env;
    this.options.restore(options);
    this.policies.restore(policies);
  }

  /** Begin a visit to the form. `env` is the one that its link names, if any. */
  async open(env, signal) {
    this.signal = signal;
    if (env && env !== this.env.value) this.#setEnv(env);
    patch(this.outcome);
    this.options.reveal();
    await Promise.all([this.describe(), this.#listEnvironments()]);
  }

  async #listEnvironments() {
    // Without the list an id can still be typed, and `describe` reports what is wrong.
    const { envs } = await get("v1/envs", {}, this.signal).catch(() => ({ envs: [] }));
    const ids = envs.filter((env) => !env.missing).map((env) => env.id);
    this.servers = ids.filter((id) => id.startsWith("openenv:"));
    patch(
      this.envs,
      ids.map((id) => h("option", { value: id })),
    );
    this.#showShortcuts();
  }

  #showShortcuts() {
    const group = (label, ids) => {
      const choices = ids.map((id) => [id, id]);
      return ids.length > 0 && segments(label, choices, this.env.value, this.#chooseEnv);
    };
    patch(this.shortcuts, group("Built-in games", BUILT_IN), group("Servers", this.servers));
  }

  #setEnv(id) {
    // A task that was chosen for one environment means nothing in another.
    if (this.spec?.tasks.length && id !== this.describedEnv) this.options.set("task", "");
    this.env.value = this.typedEnv = id;
  }

  #chooseEnv = (id) => {
    this.#setEnv(id.trim());
    this.describe();
  };

  #chooseTask = (text) => {
    this.options.set("task", text);
    this.#showTasks();
    this.describe();
  };

  #showTasks() {
    const behaviour = { several: KINDS[this.kind].suites, choose: this.#chooseTask };
    patch(this.tasks, this.spec && taskPicker(this.spec, this.options.value("task"), behaviour));
  }

  async describe() {
    const id = this.env.value;
    remember({ env: id });
    this.describedEnv = id;
    this.#showShortcuts();
    patch(this.about, id && h("p.row.muted", h("span.spinner"), "Asking a worker…"));
    const description = (this.description = this.#fetch(id));
    try {
      const found = await description;
      if (description === this.description) this.#adapt(...found);
    } catch (error) {
      if (description === this.description) patch(this.about, problem(error));
    }
  }

  async #fetch(id) {
    // The tasks of a suite have the same sides, so one of them stands for all.
    const [first] = this.options.value("task")?.split(",") ?? [];
    const task = first === "all" ? null : first?.trim();
    const query = { env_args: stringify(this.options.value("env_args")), task };
    const spec = id
      ? await get(path`v1/envs/${id.replaceAll("/", "~")}`, query, this.signal)
      : null;
    return [spec, await policyChoices(spec, this.signal)];
  }

  #adapt(spec, choices) {
    this.spec = spec;
    this.#showTasks();
    if (spec || this.policies instanceof Pool) this.policies.adapt(spec, choices);
    for (const option of ["anchor", "opponent"]) this.options.suggest(option, choices);
    // In a ranking, `opponents` is a number.
    if (this.kind === "comparison") this.options.suggest("opponents", choices);
    if (!spec) return;
    const { sides, tasks, description } = spec;
    const plain = (names) => names.map((each) => [each]);
    patch(this.about, h("p.muted", `${count(sides.length, "side")} · ${description}`));
    const hasSuite = tasks.length > 1 && KINDS[this.kind].suites;
    this.options.suggest("task", plain(hasSuite ? [...tasks, "all"] : tasks));
    this.options.suggest("side", plain(sides.map((side) => side.name)));
  }

  async #submit(event) {
    event.preventDefault();
    if (this.start.ariaDisabled) return;
    // A disabled button would lose the keyboard's focus.
    this.start.ariaDisabled = "true";
    patch(this.outcome);
    patch(this.result, waiting("Starting…"));
    try {
      await this.description;
      const settings = { env: this.env.value.trim(), ...this.options.values() };
      const request = { ...settings, ...(await this.policies.request()) };
      await resolvePolicyOptions(request);
      const query = this.kind === "exploit" ? "?report=true" : "";
      const reply = await post(`v1/${this.kind}s${query}`, request, this.signal);
      // An exploit is no job: its reply is its result.
      patch(this.result, !reply.id && exploitability(reply));
      if (reply.id) location.hash = jobLink(reply);
      this.result.scrollIntoView({ block: "nearest" });
    } catch (error) {
      patch(this.result);
      patch(this.outcome, problem(error));
      pointAt(this.element, error.option);
      this.outcome.scrollIntoView({ block: "nearest" });
    }
    this.start.ariaDisabled = null;
  }
}

/** Some options name policies too, which may be typed as the page shows them. */
async function resolvePolicyOptions(request) {
  const { anchor, policies } = request;
  // The gateway finds an anchor that is one of the players by the end of its name.
  const isPlayer = policies.some(({ name }) => `/${name}`.endsWith(`/${anchor}`));
  if (typeof anchor === "string" && !isPlayer) [request.anchor] = await typedEntrants([anchor]);
  for (const option of ["opponent", "opponents"]) {
    const typed = [request[option]].flat();
    const isText = typed.every((each) => typeof each === "string");
    if (isText) request[option] = await typedEntrants(typed);
  }
}

/** Enter in a field would start the job before the other fields are filled in. */
function onlyTheButtonSubmits(event) {
  if (event.key !== "Enter" || !event.target.matches("input, select")) return;
  event.preventDefault();
  event.target.blur(); // This sends its change event.
  event.target.focus();
}
