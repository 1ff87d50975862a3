// Addresses, with users' text encoded.

/** path`v1/leagues/${name}` */
export function path(literals, ...values) {
  return String.raw(literals, ...values.map(encodeURIComponent));
}

export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export function jobLink({ id, kind }) {
  return kind === "ranking" ? path`#/rankings/${id}` : path`#/runs/${id}`;
}

export const replayLink = (job, episode) => jobLink(job) + path`/episodes/${episode}`;

/** Keep a view's state in the address bar, so that the link leads back to it. */
export function remember(query) {
  history.replaceState(null, "", withQuery(location.hash.split("?")[0], query));
}
