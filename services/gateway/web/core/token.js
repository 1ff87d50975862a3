// The bearer token, where the gateway wants one. It is kept until the tab closes.

import { h } from "./dom.js";

let asking = null;

// A gateway that made its own token prints a link with it. Take it out of the address bar.
const address = new URL(location.href);
if (address.searchParams.has("access_token")) {
  sessionStorage.setItem("token", address.searchParams.get("access_token"));
  address.searchParams.delete("access_token");
  history.replaceState(null, "", address);
}

export const token = () => sessionStorage.getItem("token");

/** Resolves once one is given. Requests that are refused together share one dialog. */
export function askForToken(wasWrong) {
  return (asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
    const onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", input.value.trim());
      dialog.remove();
      asking = null;
      resolve();
    };
    const dialog = h(
      "dialog.card",
      { onclose: () => dialog.showModal() },
      h(
        "form.stack",
        { onsubmit },
        h("h2", "This gateway needs a token"),
        h(
          "p.muted",
          "It is in the link that the gateway printed when it started, or was set as ",
          h("code", "SCRIMMAGE_TOKEN"),
          ".",
        ),
        h("label.field", h("span", "Token"), input),
        wasWrong && h("p.notice.bad", { role: "alert" }, "That token was refused."),
        h("button.primary", "Continue"),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  }));
}
