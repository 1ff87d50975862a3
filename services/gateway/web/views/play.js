// The games that a person can play.

import { h } from "../core/dom.js";
import { picture } from "../games/index.js";
import { PLAYABLE } from "../games/playable.js";
import { heading } from "../parts/layout.js";

export function playView(root) {
  const poster = ([id, { title, about, poster }]) =>
    h(
      "a.card.flush.poster",
      { href: `#/play/${id}` },
      h("div.stage", { "aria-hidden": "true" }, picture({ state: { game: id, ...poster } })),
      h("div.two-lines", h("h2", title), h("span.muted", about)),
    );
  root.replaceChildren(
    heading({ title: "Play", facts: ["Take one side yourself. The services play the other."] }),
    h("div.thirds", Object.entries(PLAYABLE).map(poster)),
  );
}
