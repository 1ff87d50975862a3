// One live episode after another, through the sessions API.

import { get, open, post } from "./api.js";
import { path } from "./links.js";

const RENDER = ["state", "text"];

export class Session {
  /** It is closed when `signal` aborts, or the page is closed. */
  static async create(request, signal) {
    const session = new Session(await post("v1/sessions", request, signal), signal);
    signal.addEventListener("abort", () => session.close());
    addEventListener("pagehide", () => session.close(), { signal });
    return session;
  }

  constructor({ id, seq }, signal) {
    Object.assign(this, { address: path`v1/sessions/${id}`, seq, signal });
  }

  reset = () => this.#advance("reset", {});
  step = (action) => this.#advance("step", { action });
  grades = () => get(this.address, {}, this.signal);

  close() {
    // One that cannot be closed expires by itself.
    open(this.address, { method: "DELETE", keepalive: true, patient: false }).catch(() => {});
  }

  async #advance(verb, fields) {
    const request = { ...fields, seq: this.seq + 1, render: RENDER };
    const position = await post(`${this.address}/${verb}`, request, this.signal);
    this.seq = position.seq;
    return { ...position, over: position.terminated || position.truncated };
  }
}
