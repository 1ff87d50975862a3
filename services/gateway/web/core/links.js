// Addresses, with users' text encoded.

/** path`v1/leagues/${name}` */
export function path(literals, ...values) {
  return String.raw(literals, ...values.map(encodeURIComponent));
}

export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export const jobLink = ({ id }) => path`#/jobs/${id}`;
export const replayLink = (job, episode) => jobLink(job) + path`/episodes/${episode}`;

const visits = new Map();
const here = () => location.hash.split("?")[0].replace(/^#?\/?$/, "#/jobs");

/** Keep a view's state in the address bar, so that the link leads back to it. */
export function remember(query) {
  history.replaceState(null, "", withQuery(here(), { ...query, from: origin() }));
  visits.get(here()).link = location.hash;
}

/** Note where the user is, and scroll to where they were if they have been here before. */
export function arrive(root, signal) {
  const last = visits.get(here());
  const visit = { link: location.hash, top: last?.link === location.hash ? last.top : 0 };
  visits.set(here(), visit);
  // The view fills in later, so the page is scrolled once it is tall enough.
  const growth = new ResizeObserver(() => {
    if (document.documentElement.scrollHeight - innerHeight < visit.top - 1) return;
    scrollTo(0, visit.top);
    growth.disconnect();
  });
  scrollTo(0, 0);
  growth.observe(root);
  signal.addEventListener("abort", () => growth.disconnect());
  for (const type of ["click", "keydown"]) {
    const note = () => {
      growth.disconnect();
      visit.top = scrollY;
    };
    addEventListener(type, note, { signal, capture: true });
  }
}

/** A page's link, with the filters that it had when it was last seen. */
export const lastVisit = (link) => visits.get(link)?.link ?? link;

/** A link whose page leads back here, even after a reload. */
export const returning = (link, query) => withQuery(link, { ...query, from: location.hash });

/** The page that a `returning` link came from. */
export function origin() {
  const from = new URLSearchParams(location.hash.split("?")[1]).get("from");
  return from?.startsWith("#/") ? from : null;
}
