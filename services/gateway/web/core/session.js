// One live episode after another, through the sessions API.

import { get, open, post } from "./api.js";
import { path } from "./links.js";

const RENDER = ["state", "text"];

export class Session {
  /** `signal` aborts its requests. The session stays open until `close`, or until it expires. */
  static async create(request, signal) {
    return new Session(await post("v1/sessions", request, signal), signal);
  }

  constructor({ id, seq }, signal) {
    Object.assign(this, { id, address: path`v1/sessions/${id}`, seq, signal });
  }

  /** The last time step again, as after a reload. */
  async resume() {
    return this.#at(await get(`${this.address}/state`, { render: RENDER }, this.signal));
  }

  reset = () => this.#advance("reset", {});
  step = (action) => this.#advance("step", { action });
  grades = () => get(this.address, {}, this.signal);

  close() {
    // One that cannot be closed expires by itself.
    return open(this.address, { method: "DELETE", patient: false }).catch(() => {});
  }

  async #advance(verb, fields) {
    const request = { ...fields, seq: this.seq + 1, render: RENDER };
    return this.#at(await post(`${this.address}/${verb}`, request, this.signal));
  }

  #at(position) {
    this.seq = position.seq;
    return { ...position, over: position.terminated || position.truncated };
  }
}
