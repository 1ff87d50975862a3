// The forms that the user has worked on in this tab. A form is shown again as it was left, with its
// files. Only its `draft`, which is JSON, outlasts a reload, and its `restore` then fills that in.

import { parse, stringify } from "./json.js";

const forms = new Map();
const drafts = new Map(parse(sessionStorage.getItem("forms") ?? "[]"));

addEventListener("pagehide", () => {
  for (const [key, form] of forms) drafts.set(key, form.draft);
  sessionStorage.setItem("forms", stringify([...drafts]));
});

export const isKept = (key) => forms.has(key) || drafts.has(key);

/** The form kept under `key`, or else a new one from `make`. It is kept once `view` is worked in. */
export function keptForm(key, view, make) {
  if (forms.has(key)) return forms.get(key);
  const form = make();
  if (drafts.has(key)) form.restore(drafts.get(key));
  const keep = () => forms.set(key, form);
  form.element.addEventListener("click", keep, { capture: true });
  for (const type of ["input", "drop"]) view.addEventListener(type, keep, { capture: true });
  return form;
}

export function forgetForm(key) {
  forms.delete(key);
  drafts.delete(key);
}
