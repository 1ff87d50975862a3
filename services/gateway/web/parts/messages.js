// The services' errors and warnings, with each option that they name called as its control is.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";

const LABELS = {
  allow_unnormalized: "Allow unnormalised",
  by: "Judge by",
  env: "Environment",
  env_args: "Environment arguments",
  head: "Output",
  k: "K",
  normalize: "Normalise",
  on_illegal: "On an illegal action",
  trained_env_args: "Arguments in training",
  vecnormalize: "Statistics",
  wrap: "Wrappers",
};
const PLACES = new Map([
  ["compare", "“New comparison”"],
  ["envs", "The box for the environment"],
  ["leagues remove", "“Remove a member”, on the league's page"],
  ["policies", "“Policies”"],
]);
const COMMAND = /`scrimmage ([a-z ]+)`/g;
const KEYWORD = /(?:\b([Pp]ass|or) )?`([a-z][a-z0-9_]*)=([^`\n]+)`/g;

export const labelOf = (option) =>
  Object.hasOwn(LABELS, option) ? LABELS[option] : sentence(option);

/** "Pass `frame_stack=4`" becomes "Set “Frame stack” to 4". Other quoted text is set as code. */
export function worded(text, { keywords = true } = {}) {
  // A refusal may end in a loader to copy, which follows an empty line.
  const [, prose, loader] = /^(.*?)\n\n((?:import|from) .*)$/s.exec(text) ?? [null, text];
  const plain = keywords ? prose.replace(KEYWORD, control) : prose;
  const parts = plain.replace(COMMAND, (all, name) => PLACES.get(name) ?? all).split(/`([^`\n]+)`/);
  return h(
    "span.message",
    parts.map((part, index) => (index % 2 ? h("code", part) : part)),
    loader && h("pre", loader),
  );
}

/** An error without an option may quote another library's keywords, which have no controls. */
export const errorText = ({ message, option }) => worded(message, { keywords: Boolean(option) });

function control(_, lead, option, value) {
  const label = `“${labelOf(option)}”`;
  const chosen = /^[A-Z]+(=|$)/.test(value) ? null : value.replace(/^["']|["']$/g, "");
  if (!lead) {
    return !chosen ? label : value === "True" ? `${label} turned on` : `${label} set to ${chosen}`;
  }
  const order =
    value === "FILE"
      ? `choose a file under ${label}`
      : value === "True"
        ? `turn on ${label}`
        : `set ${label}${chosen ? ` to ${chosen}` : ""}`;
  return { Pass: order.replace(/^./, sentence), pass: order, or: `or ${order}` }[lead];
}
