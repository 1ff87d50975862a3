// The empty, loading and error states that are shown in place of content.

import { h } from "../core/dom.js";
import { errorText } from "./messages.js";

export function empty(title, advice, ...actions) {
  return h("div.state", h("h2", title), h("p", advice), actions);
}

export function waiting(text) {
  return h("p.state.waiting", { role: "status" }, h("span.spinner"), text);
}

export function failure(error, retry) {
  const title = error.status === 404 ? "Not found" : "That did not work";
  const state = empty(title, errorText(error), h("button", { onclick: retry }, "Try again"));
  state.role = "alert";
  return state;
}

/** `tone` is "good", "warn", "bad" or "info". */
export function notice(tone, ...content) {
  return h("p.notice", { class: tone, role: tone === "bad" ? "alert" : null }, content);
}

export const problem = (error) => notice("bad", errorText(error));
