// The form that starts each kind of job.

import { get, post } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { acceptDrops } from "../core/files.js";
import { count, sentence } from "../core/format.js";
import { stringify } from "../core/json.js";
import { jobLink, path, remember, withQuery } from "../core/links.js";
import { optionsOf } from "../core/schema.js";
import { exploitability } from "../parts/exploitability.js";
import { icon } from "../parts/icons.js";
import { card, field, heading, segments } from "../parts/layout.js";
import { Lineup } from "../parts/lineup.js";
import { Options, pointAt } from "../parts/options.js";
import { policyChoices, readingOptions } from "../parts/policy-choices.js";
import { Pool, TrainingRuns } from "../parts/pool.js";
import { problem, waiting } from "../parts/states.js";

const BUILT_IN = ["cartpole", "connect4", "tictactoe", "empire", "lanes", "llm-control"];
// The form's own controls fill these in.
const OWN_FIELDS = ["env", "policies", "skipped", "scores"];

const oneForEachSide = (reading) =>
  new Lineup(reading, ({ sides }) =>
    sides.map((_, index) => (sides.length > 1 ? `Player ${index + 1}` : "Policy")),
  );

export const KINDS = {
  run: {
    about: "How good is it? Play episodes, and grade each policy with a 95% interval.",
    model: "RunRequest",
    first: ["episodes", "precision", "seed", "name"],
    policies: oneForEachSide,
  },
  ranking: {
    about: "Which is really best? Rate any number of policies.",
    model: "RankingRequest",
    first: ["best", "precision", "league", "name"],
    policies: (reading) => new Pool(reading, { keepsSides: true }),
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
    policies: (reading) => new Lineup(reading, () => ["New policy", "Old policy"]),
  },
  sweep: {
    about: "Play the same policies in each setting of the environment, on common seeds.",
    model: "SweepRequest",
    first: ["sweep", "episodes", "name"],
    policies: oneForEachSide,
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
  const form = new JobForm(
    kind,
    query.get("env") ?? env,
    options,
    await readingOptions(signal),
    signal,
  );
  const choose = (other) => (location.hash = withQuery(`#/new/${other}`, { env: form.typedEnv }));
  const kinds = Object.keys(KINDS).map((each) => [each, sentence(each)]);
  root.classList.add("narrow");
  root.replaceChildren(
    heading({ title: `New ${kind}`, back: ["Jobs", "#/jobs"], facts: [about] }),
    segments("Kind of job", kinds, kind, choose),
    form.element,
    form.result,
  );
  await Promise.all([form.describe(), form.listEnvironments()]);
}

class JobForm {
  constructor(kind, env, options, reading, signal) {
    Object.assign(this, { kind, signal });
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
      if (target.name === "env_args") this.describe();
    };
    this.policies = KINDS[kind].policies(reading, () => this.env.value.trim());
    this.envs = h("datalist", { id: "envs" });
    [this.shortcuts, this.about, this.outcome] = [h("div"), h("div"), h("div")];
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
      ),
      card("Policies", null, this.policies.element),
      card("Settings", null, this.options.element),
      this.outcome,
      h("div.row", this.start),
    );
    acceptDrops(this.element, (files) => this.policies.take(files));
  }

  async listEnvironments() {
    // Without the list an id can still be typed, and `describe` reports what is wrong.
    const { envs } = await get("v1/envs", {}, this.signal).catch(() => ({ envs: [] }));
    patch(
      this.envs,
      envs.filter((env) => !env.missing).map((env) => h("option", { value: env.id })),
    );
  }

  #chooseEnv = (id) => {
    this.env.value = this.typedEnv = id.trim();
    this.describe();
  };

  async describe() {
    const id = this.env.value;
    remember({ env: id });
    const games = BUILT_IN.map((game) => [game, game]);
    patch(this.shortcuts, segments("Built-in games", games, id, this.#chooseEnv));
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
    const query = { env_args: stringify(this.options.value("env_args")) };
    const spec = id
      ? await get(path`v1/envs/${id.replaceAll("/", "~")}`, query, this.signal)
      : null;
    return [spec, await policyChoices(spec, this.signal)];
  }

  #adapt(spec, choices) {
    if (spec || this.policies instanceof Pool) this.policies.adapt(spec, choices);
    for (const option of ["anchor", "opponent"]) this.options.suggest(option, choices);
    // In a ranking, `opponents` is a number.
    if (this.kind === "comparison") this.options.suggest("opponents", choices);
    if (!spec) return;
    const { sides, tasks, description } = spec;
    const plain = (names) => names.map((each) => [each]);
    patch(this.about, h("p.muted", `${count(sides.length, "side")} · ${description}`));
    this.options.suggest("task", plain(tasks.length > 1 && this.kind !== "exploit" ? [...tasks, "all"] : tasks));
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
      const query = this.kind === "exploit" ? "?report=true" : "";
      const reply = await post(`v1/${this.kind}s${query}`, request, this.signal);
      // An exploit is no job: its reply is its result.
      if (reply.id) location.hash = jobLink(reply);
      else patch(this.result, exploitability(reply));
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

/** Enter in a field would start the job before the other fields are filled in. */
function onlyTheButtonSubmits(event) {
  if (event.key !== "Enter" || !event.target.matches("input, select")) return;
  event.preventDefault();
  event.target.blur(); // This sends its change event.
  event.target.focus();
}
