import { h } from "../core/dom.js";
import { fixed, sentence } from "../core/format.js";
import { badge, meter } from "../parts/layout.js";

const BETTER_HIGH = ["alignment", "user_trust", "compute"];

export function llmControl({ gauges, day, max_days, cumulative_reward, is_hallucinating, reason }) {
  const group = (title, high) =>
    h(
      "div",
      h("h3", title),
      Object.entries(gauges)
        .filter(([name]) => BETTER_HIGH.includes(name) === high)
        .map(gauge),
    );
  let state = is_hallucinating ? badge("warn", "Hallucinating") : badge("good", "Running");
  if (reason)
    state = reason === "max_days" ? badge("good", "Survived") : badge("bad", sentence(reason));
  return h(
    "div.console",
    h(
      "header",
      h("p", h("strong.big", `Day ${day}`), h("span.muted", ` of ${max_days}`)),
      state,
      h("p", h("span.muted", "Return "), h("strong.big", fixed(cumulative_reward, 1))),
    ),
    meter(day / max_days),
    h("div.gauges", group("Keep high", true), group("Keep low", false)),
  );
}

function gauge([name, value]) {
  const danger = BETTER_HIGH.includes(name) ? 100 - value : value;
  const tone = danger >= 75 ? "bad" : danger >= 50 ? "warn" : "good";
  return h(
    "div.gauge",
    h("span", sentence(name)),
    h("b", fixed(value, 1)),
    meter(value / 100, tone),
  );
}
