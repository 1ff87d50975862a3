// Adding members to a league. They play under the league's own settings.

import { get, post } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { acceptDrops } from "../core/files.js";
import { stringify } from "../core/json.js";
import { forgetForm, keptForm } from "../core/kept-forms.js";
import { path } from "../core/links.js";
import { icon } from "../parts/icons.js";
import { card, heading } from "../parts/layout.js";
import { policyChoices, readingOptions } from "../parts/policy-choices.js";
import { Pool } from "../parts/pool.js";
import { problem, waiting } from "../parts/states.js";

export async function newMembersView(root, { params, signal }) {
  const address = path`v1/leagues/${params.league}`;
  const home = path`#/leagues/${params.league}`;
  const league = await get(address, {}, signal);
  const reading = await readingOptions(signal);
  const pool = keptForm(address, root, () => new Pool(reading, { keepsSides: true }));
  const outcome = h("div");
  const add = h("button.primary", { onclick: submit }, icon("play"), "Add and rate");

  async function submit() {
    if (add.ariaDisabled) return;
    add.ariaDisabled = "true";
    patch(outcome, waiting("Starting…"));
    try {
      const { policies } = await pool.request();
      await post(`${address}/members`, { policies }, signal);
      forgetForm(address);
      location.hash = home;
    } catch (error) {
      patch(outcome, problem(error));
    }
    add.ariaDisabled = null;
  }

  const facts = [league.env, "Each is rated against the league's members."];
  root.classList.add("narrow");
  root.replaceChildren(
    heading({ title: "Add members", back: [league.name, home], facts }),
    card("Policies", null, pool.element),
    outcome,
    h("div.row", add),
  );
  acceptDrops(root, (files) => pool.take(files));
  const query = { env_args: stringify(league.env_args) };
  const spec = await get(path`v1/envs/${league.env.replaceAll("/", "~")}`, query, signal);
  pool.adapt(spec, await policyChoices(spec, signal));
}
