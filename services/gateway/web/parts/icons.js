import { svg } from "../core/dom.js";

const STROKES = {
  plus: "M8 3v10M3 8h10",
  cross: "m4 4 8 8m0-8-8 8",
  check: "m3 8.5 3.5 3.5L13 4.5",
  download: "M8 2.5v8m-3.5-3L8 11l3.5-3.5M3 13.5h10",
  upload: "M8 11V3M4.5 6 8 2.5 11.5 6M3 13.5h10",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  again: "M3 8a5 5 0 1 0 1.8-3.8L3 5.7M3 2.5v3.2h3.2",
};
const SOLIDS = {
  play: "M5 3.2v9.6L12.5 8Z",
  pause: "M4.5 3.5H6v9H4.5ZM10 3.5h1.5v9H10Z",
  contrast: "M8 2a6 6 0 0 1 0 12Zm0 0a6 6 0 0 0 0 12A6 6 0 0 1 8 2",
};

export function icon(name) {
  const shape = svg("path", { d: STROKES[name] ?? SOLIDS[name], class: name in SOLIDS && "solid" });
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, shape);
}
