// The router. A view is `(root, {params, query, signal})`; the signal aborts when it is left.

import { pause } from "./core/api.js";
import { h } from "./core/dom.js";
import { arrive } from "./core/links.js";
import { setUpTheme } from "./core/theme.js";
import { empty, failure, waiting } from "./parts/states.js";
import { gamesView } from "./views/games.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { leaguesView } from "./views/leagues.js";
import { newJobView } from "./views/new-job.js";
import { newMembersView } from "./views/new-members.js";
import { playView } from "./views/play.js";
import { policiesView, policyView } from "./views/policies.js";
import { leagueView } from "./views/ranking.js";
import { replayView } from "./views/replay.js";
import { sessionView } from "./views/session.js";
import { systemView } from "./views/system.js";

const RETRY = 2000;
const ROUTES = [
  ["", "jobs", jobsView],
  ["jobs", "jobs", jobsView],
  ["new/:kind", "jobs", newJobView],
  ["jobs/:id", "jobs", jobView],
  ["jobs/:id/games", "jobs", gamesView],
  ["jobs/:id/episodes/:episode", "jobs", replayView],
  ["leagues", "leagues", leaguesView],
  ["leagues/:league", "leagues", leagueView],
  ["leagues/:league/add", "leagues", newMembersView],
  ["leagues/:league/games", "leagues", gamesView],
  ["policies", "policies", policiesView],
  ["policies/:policy", "policies", policyView],
  ["play", "play", playView],
  ["play/:game", "play", sessionView],
  ["system", "system", systemView],
];

const main = document.querySelector("main");
let visit = new AbortController();

function match(path) {
  for (const [pattern, section, view] of ROUTES) {
    const found = path.match(`^/?${pattern.replace(/(?<!\?):(\w+)/g, "(?<$1>[^/]+)")}/?$`);
    if (found) return { section, view, encoded: Object.entries(found.groups ?? {}) };
  }
  return { view: lostView, encoded: [] };
}

function lostView(root) {
  const home = h("a.button", { href: "#/jobs" }, "Go to jobs");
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
  arrive(root, signal);
  document.getElementById("offline").hidden = true;
  document.title = "Scrimmage";
  try {
    const params = Object.fromEntries(encoded.map(([k, text]) => [k, decodeURIComponent(text)]));
    await view(root, { params, query: new URLSearchParams(search), signal });
  } catch (error) {
    if (signal.aborted) return;
    visit.abort();
    root.replaceChildren(failure(error, show));
    if (!error.status) throw error;
    // The services may be restarting, so this view is tried again until another is opened.
    if (error.status >= 500)
      pause(RETRY, (visit = new AbortController()).signal).then(show, () => {});
  }
}

setUpTheme(document.getElementById("theme"));
addEventListener("hashchange", show);
show();
