// A player's controls: play, pause, step, scrub and speed, by pointer and by keyboard.

import { h, onKeys, patch } from "../core/dom.js";
import { icon } from "./icons.js";
import { select } from "./layout.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const SECONDS = 15; // About how long a replay takes, within the frame rates below.
const [SLOWEST, FASTEST] = [2, 50];

export class Transport {
  index = 0;
  playing = false;
  #request = 0;

  /** Calls `show(index)` with each frame that comes up, of `frames` in all. */
  constructor(frames, show, signal) {
    this.last = frames - 1;
    this.show = show;
    this.fps = Math.min(Math.max(frames / SECONDS, SLOWEST), FASTEST);
    const step = (by) => () => this.seek(this.index + by);
    const toggle = () => (this.playing ? this.seek(this.index) : this.play());
    const stepper = (label, side, by) =>
      h(
        "button.quiet.square",
        { "aria-label": label, title: label, onclick: step(by) },
        icon(side),
      );
    this.toggle = h("button.primary.square", { onclick: toggle });
    this.scrubber = h("input", { type: "range", min: 0, max: this.last, "aria-label": "Step" });
    this.scrubber.oninput = () => this.seek(this.scrubber.valueAsNumber);
    this.speed = select(
      SPEEDS.map((speed) => [speed, `${speed}×`]),
      { "aria-label": "Speed" },
    );
    this.speed.value = 1;
    this.counter = h("span.counter");
    this.track = h("div.track", this.scrubber);
    this.element = h(
      "div.transport",
      stepper("Previous step", "left", -1),
      this.toggle,
      stepper("Next step", "right", 1),
      this.track,
      this.counter,
      this.speed,
    );
    const keys = { " ": toggle, ArrowLeft: step(-1), ArrowRight: step(1) };
    onKeys({ ...keys, Home: step(-frames), End: step(frames) }, signal);
    signal.addEventListener("abort", () => cancelAnimationFrame(this.#request));
  }

  /** Pause at a frame. */
  seek(index) {
    cancelAnimationFrame(this.#request);
    this.playing = false;
    this.#display(Math.min(Math.max(index, 0), this.last));
  }

  play() {
    let position = this.index < this.last ? this.index : 0;
    let before = null;
    const advance = (now) => {
      // A hidden tab gets no frames, and must not skip ahead when it returns.
      position += (Math.min(now - (before ?? now), 250) / 1000) * this.fps * this.speed.value;
      before = now;
      if (position >= this.last) return this.seek(this.last);
      if (Math.floor(position) !== this.index) this.#display(Math.floor(position));
      this.#request = requestAnimationFrame(advance);
    };
    this.playing = true;
    this.#display(position);
    this.#request = requestAnimationFrame(advance);
  }

  #display(index) {
    this.index = this.scrubber.value = index;
    this.track.style.setProperty("--played", `${(100 * index) / (this.last || 1)}%`);
    this.toggle.ariaLabel = this.toggle.title = this.playing ? "Pause" : "Play";
    patch(this.toggle, icon(this.playing ? "pause" : index < this.last ? "play" : "again"));
    this.show(index);
  }
}
