// Requests to the public API. They retry while the gateway is down, and ask for a token.

import { parse, stringify } from "./json.js";
import { withQuery } from "./links.js";
import { askForToken, token } from "./token.js";

const PAUSES = [250, 500, 1000, 2000];
const PROXY_ERRORS = [502, 503, 504];

export class ApiError extends Error {
  constructor(message, status, option) {
    super(message);
    Object.assign(this, { status, option });
  }
}

export const get = (path, query, signal) => json(path, { query, signal });

/** A post is safe to repeat: it has an idempotency key or a `seq`, or is idempotent itself. */
export function post(path, value, signal) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  return json(path, { method: "POST", body: stringify(value), headers, signal });
}

export async function json(path, options) {
  const response = await open(path, options);
  return response.status === 204 ? null : parse(await response.text());
}

/** A successful response. Throws the gateway's refusal as an ApiError. */
export async function open(path, { query, headers, patient = true, ...options } = {}) {
  for (let attempt = 0; ; attempt++) {
    const sent = token();
    const response = await fetch(withQuery(path, query), {
      ...options,
      headers: { ...headers, ...(sent && { Authorization: `Bearer ${sent}` }) },
    }).catch(() => options.signal?.throwIfAborted());
    const refusal = response?.ok === false && (await response.json().catch(() => ({}))).error;
    const away = !response || (!refusal && PROXY_ERRORS.includes(response.status));
    document.getElementById("offline").hidden = !(away && patient);
    if (away && !patient) {
      throw new ApiError("The connection broke. The gateway is away, or this is too large.", 503);
    } else if (away) {
      await pause(PAUSES[attempt] ?? PAUSES.at(-1), options.signal);
    } else if (response.status === 401) {
      if (sent === token()) await askForToken(Boolean(sent));
    } else if (response.ok) {
      return response;
    } else {
      const message = refusal?.message ?? `The server answered ${response.status}.`;
      throw new ApiError(message, response.status, refusal?.option);
    }
  }
}

/** A link that the browser streams to disk. A link can send no header, so it carries the token. */
export const downloadLink = (path, query) => withQuery(path, { ...query, access_token: token() });

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}
