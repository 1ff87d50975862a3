// The router. A view is `(root, {params, query, signal})`; the signal aborts when it is left.

import { h } from "./core/dom.js";
import { setUpTheme } from "./core/theme.js";
import { empty, failure, waiting } from "./parts/states.js";
import { gamesView } from "./views/games.js";
import { leaguesView } from "./views/leagues.js";
import { newRunView } from "./views/new-run.js";
import { playView } from "./views/play.js";
import { leagueView, rankingView } from "./views/ranking.js";
import { replayView } from "./views/replay.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { sessionView } from "./views/session.js";
import { systemView } from "./views/system.js";

const ROUTES = [
  ["", "runs", runsView],
  ["runs", "runs", runsView],
  ["runs/new", "runs", newRunView],
  ["runs/:id", "runs", runView],
  ["runs/:id/episodes/:episode", "runs", replayView],
  ["leagues", "leagues", leaguesView],
  ["leagues/:league", "leagues", leagueView],
  ["leagues/:league/games", "leagues", gamesView],
  ["rankings/:id", "leagues", rankingView],
  ["rankings/:id/games", "leagues", gamesView],
  ["rankings/:id/episodes/:episode", "leagues", replayView],
  ["play", "play", playView],
  ["play/:game", "play", sessionView],
  ["system", "system", systemView],
];

const main = document.querySelector("main");
let visit = new AbortController();

function match(path) {
  for (const [pattern, section, view] of ROUTES) {
    const found = path.match(`^/?${pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)")}/?$`);
    if (found) return { section, view, encoded: Object.entries(found.groups ?? {}) };
  }
  return { view: lostView, encoded: [] };
}

function lostView(root) {
  const home = h("a.button", { href: "#/runs" }, "Go to runs");
  root.replaceChildren(empty("There is no such page", "The link may be cut short.", home));
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const { section, view, encoded } = match(path);
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  const root = h("div.view", waiting("Loading…"));
  main.replaceChildren(root);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = "Scrimmage";
  try {
    const params = Object.fromEntries(encoded.map(([k, text]) => [k, decodeURIComponent(text)]));
    await view(root, { params, query: new URLSearchParams(search), signal });
  } catch (error) {
    if (signal.aborted) return;
    visit.abort();
    root.replaceChildren(failure(error, show));
    if (!error.status) throw error;
  }
}

setUpTheme(document.getElementById("theme"));
addEventListener("hashchange", show);
show();
