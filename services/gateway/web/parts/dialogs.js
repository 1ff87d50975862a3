import { h, patch } from "../core/dom.js";
import { problem } from "./states.js";

/** Asks before `act()`, and shows its error. Resolves to whether it was done. */
export function confirmed(title, content, verb, act) {
  return new Promise((resolve) => {
    const report = h("div");
    const go = () =>
      act().then(
        () => dialog.close("done"),
        (error) => patch(report, problem(error)),
      );
    const onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
    const dialog = h(
      "dialog.card",
      { onclose },
      h("h2", title),
      content,
      report,
      h(
        "div.row",
        h("button", { onclick: () => dialog.close() }, act ? "Keep it" : "Close"),
        act && h("button.danger", { onclick: go }, verb),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}
