// An environment's tasks as buttons, which fill in the option `task`.

import { h } from "../core/dom.js";

/** `typed` is the option's text, and `choose` gets its new text. Several tasks make a suite. */
export function taskPicker({ tasks, task }, typed = "", { several, choose }) {
  if (tasks.length < 2) return null;
  const chosen = typed === "all" ? tasks : typed.split(",").map((name) => name.trim());
  const toggle = (name) => {
    const next = tasks.filter((each) => chosen.includes(each) !== (each === name));
    choose(several && typed !== "all" ? next.join(",") : name);
  };
  const button = (text, isPressed, onclick) =>
    h("button", { type: "button", "aria-pressed": `${isPressed}`, onclick }, text);
  return h(
    "div.field",
    h("span", several ? "Tasks: choose several to play a suite" : "Task"),
    h(
      "div.segments",
      { role: "group", "aria-label": "Tasks" },
      tasks.map((name) =>
        button(name, typed ? chosen.includes(name) : name === task, () => toggle(name)),
      ),
      several && button("All tasks", typed === "all", () => choose(typed === "all" ? "" : "all")),
    ),
  );
}
