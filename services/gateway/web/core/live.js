// Follows changing documents by event stream or by polling. Both resume after a disconnection.

import { get, json, open, pause } from "./api.js";
import { parse } from "./json.js";
import { path } from "./links.js";

const SILENCE = 20_000; // The gateway writes to a stream at least every few seconds.
const RETRY = 1000;
const PATIENCE = 5000;

export const isLive = (job) => job.status === "queued" || job.status === "running";

/** Yields a job's document, with its report, whenever it changes. It never asks for episodes. */
export async function* follow(id, signal) {
  const address = path`v1/jobs/${id}/results`;
  while (true) {
    const watchdog = new AbortController();
    try {
      const options = { query: { events: "summary,end", report: true } };
      options.signal = AbortSignal.any([signal, watchdog.signal]);
      for await (const { event, data } of events(await open(address, options), watchdog)) {
        yield parse(data);
        if (event === "end") return;
      }
    } catch (error) {
      if (signal.aborted || error.status < 429) throw error;
    }
    await pause(RETRY, signal);
  }
}

// EventSource cannot send a token.
async function* events(response, watchdog) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  while (true) {
    const timer = setTimeout(() => watchdog.abort(), SILENCE);
    const { value, done } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    const blocks = (pending + value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      const fields = block.split("\n").map((line) => line.split(/: (.*)/s, 2));
      const event = Object.fromEntries(fields);
      if (event.data) yield event;
    }
  }
}

/**
 * Yields a document now, and again after each pause while the page is visible.
 * If the services do not answer, it calls `onOutage` and keeps asking.
 */
export async function* poll(address, query, milliseconds, signal, onOutage = () => {}) {
  yield await get(address, query, signal);
  while (true) {
    await pause(milliseconds, signal);
    if (document.hidden) continue;
    try {
      // A gateway's port may stay open while it restarts, and a request to it then only waits.
      const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]);
      yield await json(address, { query, signal: limited, patient: false });
    } catch (error) {
      if (signal.aborted || error.status < 500) throw error;
      document.getElementById("offline").hidden = false;
      onOutage();
    }
  }
}
