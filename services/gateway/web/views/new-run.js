import { get, post } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count } from "../core/format.js";
import { jobLink, path, remember } from "../core/links.js";
import { icon } from "../parts/icons.js";
import { card, field, heading, segments, select } from "../parts/layout.js";
import { acceptDrops, policyChoices, PolicyPicker, shareOut } from "../parts/policy-picker.js";
import { notice } from "../parts/states.js";

const BUILT_IN = ["cartpole", "connect4", "tictactoe", "empire", "lanes", "llm-control"];

export async function newRunView(root, { query, signal }) {
  const form = new RunForm(query.get("env") ?? "connect4", signal);
  const facts = ["Play episodes, and grade each policy with a 95% interval."];
  root.classList.add("narrow");
  root.replaceChildren(
    heading({ title: "New run", back: ["Runs", "#/runs"], facts }),
    form.element,
  );
  await Promise.all([form.describe(), form.listEnvironments()]);
}

class RunForm {
  pickers = [];
  sides = 0;

  constructor(env, signal) {
    this.signal = signal;
    const onchange = () => this.describe();
    this.env = h("input", {
      list: "envs",
      value: env,
      required: true,
      spellcheck: "false",
      onchange,
    });
    this.envArgs = h("input", { placeholder: '{"max_turns": 200}', spellcheck: "false", onchange });
    this.episodes = h("input", { type: "number", min: 1, value: 1000, required: true });
    this.seed = h("input", { type: "number", min: 0, value: 0, required: true });
    this.maxSteps = h("input", { type: "number", min: 1, placeholder: "the environment's" });
    this.openings = h("input", { type: "number", min: 0, value: 0 });
    this.actions = select([["", "default"], ["greedy"], ["sample"]]);
    this.fixedSides = select([["", "rotate"], ["fixed"]]);
    this.task = select([]);
    this.envs = h("datalist", { id: "envs" });
    [this.shortcuts, this.about, this.outcome] = [h("div"), h("div"), h("div")];
    this.players = h("div.pickers");
    this.start = h("button.primary", icon("play"), "Start run");
    this.element = this.#layOut();
    acceptDrops(this.element, (files) => shareOut(files, this.pickers.slice(0, this.sides)));
  }

  #layOut() {
    const more = [
      field("Actions", this.actions),
      field("Sides", this.fixedSides),
      field("Step limit", this.maxSteps),
      field("Random opening steps", this.openings),
      field("Environment arguments", this.envArgs),
    ];
    return h(
      "form.stack",
      { onsubmit: (event) => this.#submit(event) },
      card(
        "Environment",
        null,
        this.shortcuts,
        field("Any id, from Gymnasium, PettingZoo or OpenSpiel too", this.env),
        this.envs,
        this.about,
      ),
      card("Policies", "A bot, a stored name or a file", this.players),
      card(
        "Settings",
        null,
        h(
          "div.fields",
          field("Episodes", this.episodes),
          field("Seed", this.seed),
          field("Task", this.task),
        ),
        h("details", h("summary", "More settings"), h("div.fields", more)),
      ),
      this.outcome,
      h("div.row", this.start),
    );
  }

  async listEnvironments() {
    // Without the list an id can still be typed, and `describe` reports what is wrong.
    const { envs } = await get("v1/envs", {}, this.signal).catch(() => ({ envs: [] }));
    patch(
      this.envs,
      envs.filter((env) => !env.missing).map((env) => h("option", { value: env.id })),
    );
  }

  async describe() {
    const id = this.env.value.trim();
    const choose = (chosen) => {
      this.env.value = chosen;
      this.describe();
    };
    remember({ env: id });
    patch(
      this.shortcuts,
      segments(
        "Built-in games",
        BUILT_IN.map((game) => [game, game]),
        id,
        choose,
      ),
    );
    patch(this.about, id && h("p.row.muted", h("span.spinner"), "Asking a worker…"));
    const description = (this.description = id && this.#fetch(id));
    try {
      const found = await description;
      if (found && description === this.description) this.#adapt(...found);
    } catch (error) {
      if (description === this.description) patch(this.about, notice("bad", error.message));
    }
  }

  async #fetch(id) {
    const query = { env_args: this.envArgs.value };
    const spec = await get(path`v1/envs/${id.replaceAll("/", "~")}`, query, this.signal);
    return [spec, await policyChoices(spec, this.signal)];
  }

  #adapt(spec, choices) {
    const { sides, bots, tasks, description } = spec;
    patch(this.about, h("p.muted", `${count(sides.length, "side")} · ${description}`));
    patch(
      this.task,
      tasks.map((task) => h("option", task)),
    );
    this.task.parentElement.hidden = !tasks.length;
    this.sides = sides.length;
    const shown = sides.map((_, index) => {
      const picker = (this.pickers[index] ??= new PolicyPicker("", "random"));
      // This changes the text only until someone has chosen a policy.
      picker.input.defaultValue = !index && bots.includes("scripted") ? "scripted" : "random";
      picker.label.textContent = sides.length > 1 ? `Player ${index + 1}` : "Policy";
      picker.offer(choices);
      return picker.element;
    });
    this.players.replaceChildren(...shown);
  }

  async #submit(event) {
    event.preventDefault();
    this.start.disabled = true;
    patch(this.outcome);
    try {
      await this.description;
      location.hash = jobLink(await post("v1/runs", await this.#request(), this.signal));
    } catch (error) {
      patch(this.outcome, notice("bad", error.message));
      this.start.disabled = false;
    }
  }

  async #request() {
    return {
      env: this.env.value.trim(),
      policies: await Promise.all(this.pickers.slice(0, this.sides).map((each) => each.entrant())),
      episodes: this.episodes.valueAsNumber,
      seed: this.seed.valueAsNumber,
      task: this.task.value || null,
      actions: this.actions.value || null,
      fixed_sides: Boolean(this.fixedSides.value),
      max_steps: this.maxSteps.valueAsNumber || null,
      openings: this.openings.valueAsNumber || 0,
      env_args: JSON.parse(this.envArgs.value || "{}"),
    };
  }
}
