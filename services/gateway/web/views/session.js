// A person plays: a board game against any policy, or llm-control alone.

import { ApiError, get } from "../core/api.js";
import { h, onKeys, patch } from "../core/dom.js";
import { sentence, short, words } from "../core/format.js";
import { path, remember } from "../core/links.js";
import { endGame, saveGame, savedGame } from "../core/saved-games.js";
import { Session } from "../core/session.js";
import { picture } from "../games/index.js";
import { PLAYABLE } from "../games/playable.js";
import { icon } from "../parts/icons.js";
import { card, heading, segments, tone } from "../parts/layout.js";
import { policyChoices, readingOptions } from "../parts/policy-choices.js";
import { PolicyPicker } from "../parts/policy-picker.js";
import { grade, moveList, record } from "../parts/scorecards.js";
import { problem, waiting } from "../parts/states.js";

export async function sessionView(root, { params: { game }, query, signal }) {
  if (!Object.hasOwn(PLAYABLE, game)) throw new ApiError(`${game} cannot be played here.`, 404);
  const spec = await get(path`v1/envs/${game}`, {}, signal);
  const shown = new Game(spec, query, await readingOptions(signal), signal);
  const { title, about } = PLAYABLE[game];
  root.replaceChildren(heading({ title, back: ["Play", "#/play"], facts: [about] }), shown.element);
  shown.picker?.offer(await policyChoices(spec, signal));
  await shown.resume();
}

class Game {
  position = null;
  grades = null;
  error = null;
  busy = true;
  history = [];
  #seat = new AbortController();

  constructor(spec, query, reading, signal) {
    Object.assign(this, { spec, signal, game: PLAYABLE[spec.id] });
    const saved = savedGame(spec.id);
    // A link without settings, as from the list of games, leads back to the game in progress.
    const asked = (key) => (query.size ? query.get(key) : saved?.settings[key]);
    this.side = Number(asked("side")) === 1 ? 1 : 0;
    this.task = asked("task") ?? spec.task;
    if (spec.sides.length > 1) {
      const policy = asked("opponent") ?? "mcts:100";
      this.opponent = { policy, name: asked("name") ?? policy };
      this.picker = new PolicyPicker("Opponent", this.opponent.name, reading, () => {
        // The keys that come next are moves.
        this.main.focus({ preventScroll: true });
        this.#changeOpponent();
      });
      this.picker.input.onkeydown = ({ key }) => {
        if (key === "Enter") this.main.focus();
      };
    }
    [this.main, this.choices, this.aside] = [
      h("section.card.flush.playing", { tabindex: -1 }),
      h("div.field"),
      h("div.aside"),
    ];
    const again = h("button", { onclick: () => this.#again() }, icon("again"), "New game");
    const setup = card("Game", again, this.choices, this.picker?.element);
    this.element = h("div.split", this.main, h("div.aside", setup, this.aside));
    const keys = spec.action_names.map((_, action) => [action + 1, () => this.#act(action)]);
    onKeys({ ...Object.fromEntries(keys), n: () => this.#again() }, signal);
    this.#show();
  }

  /** The game's settings, as its address has them. An uploaded opponent has an id and a name. */
  get settings() {
    const { policy, name } = this.opponent ?? {};
    const side = this.picker && this.side;
    return { task: this.task, opponent: policy, name: name === policy ? null : name, side };
  }

  /** Go on with the game that this tab had with these settings, or else start one. */
  async resume() {
    const saved = savedGame(this.spec.id);
    if (JSON.stringify(saved?.settings) !== JSON.stringify(this.settings)) {
      return this.startSession();
    }
    remember(this.settings);
    await this.#attempt(async (signal) => {
      this.session = new Session(saved, signal);
      this.position = saved.position;
      this.history = saved.history;
      if (saved.pending != null) {
        // A move that is sent twice counts once, and its answer has the opponent's moves.
        await this.#send(saved.pending);
      } else {
        this.position = await this.session.resume();
        // A copy of this tab may have played on.
        if (this.position.seq !== saved.seq) this.history = this.position.moves;
      }
      this.grades = await this.session.grades();
    });
    // The session has expired, or it is no longer where this tab left it.
    if (this.error?.status < 500 && !this.signal.aborted) await this.startSession();
  }

  async #changeOpponent() {
    const chosen = await this.picker.entrant().catch((error) => this.picker.fail(error));
    if (!chosen || this.signal.aborted) return;
    const { policy = chosen, name = policy } = chosen;
    const isSame = policy === this.opponent.policy || chosen === this.opponent.name;
    if (!isSame) this.opponent = { policy, name };
    if (!isSame || !this.position) await this.startSession();
  }

  /** Start a session with the settings as they are now, ending any other. */
  startSession() {
    this.#seat.abort();
    this.#seat = new AbortController();
    endGame(this.spec.id);
    this.session = this.position = this.grades = null;
    this.history = [];
    remember(this.settings);
    return this.#attempt(async (signal) => {
      const { task, side, name } = this.settings;
      const opponent = name ? this.opponent : this.opponent?.policy;
      this.session = await Session.create({ env: this.spec.id, task, opponent, side }, signal);
      await this.#send("reset");
    });
  }

  #again() {
    // A session's grade covers all of its episodes, so each solo attempt needs a new session.
    if (!this.picker || !this.session || this.error) this.startSession();
    else if (!this.busy) this.#attempt(() => this.#send("reset"));
  }

  #canPlay(action) {
    const { position, busy } = this;
    return !busy && position?.over === false && (position.action_mask?.[action] ?? true);
  }

  #act(action) {
    if (!this.#canPlay(action)) return;
    this.#attempt(async () => {
      await this.#send(action);
      if (this.position.over) this.grades = await this.session.grades();
    });
  }

  /** Send an action, or "reset". It is saved first, so that a reload can ask for its answer. */
  async #send(move) {
    const { session, position: before } = this;
    this.#save(move);
    if (move === "reset") {
      this.position = await session.reset();
      this.history = this.position.moves;
    } else {
      if (this.game.cell) {
        this.position = withMove(before, this.game.cell(before.view.state.board, move));
        this.#show();
      }
      this.position = await session.step(move).catch((error) => {
        if (session === this.session) this.position = before;
        throw error;
      });
      const { side, reward, events, moves } = this.position;
      this.history.push({ side, action: move, reward, events }, ...moves);
    }
    this.#save(null);
  }

  #save(pending) {
    const { session, settings, position, history } = this;
    const { id, seq } = session;
    saveGame(this.spec.id, { id, seq, settings, position, history, pending });
  }

  async #attempt(work) {
    const signal = AbortSignal.any([this.signal, this.#seat.signal]);
    [this.busy, this.error] = [true, null];
    this.#show();
    const error = await work(signal).catch((failure) => failure);
    if (signal.aborted) return;
    [this.busy, this.error] = [false, error];
    this.#show();
    if (error) return;
    if (this.position.over) this.main.querySelector(".prompt").scrollIntoView({ block: "nearest" });
  }

  #show() {
    const choose = (setting) => (value) => {
      this[setting] = value;
      this.startSession();
    };
    const { sides, tasks } = this.spec;
    const orders = sides.map(({ name }, side) => [
      side,
      `${side ? "Second" : "First"}, as ${name}`,
    ]);
    patch(
      this.choices,
      this.picker
        ? [h("span", "You play"), segments("Your side", orders, this.side, choose("side"))]
        : [
            h("span", "Task"),
            segments(
              "Task",
              tasks.map((task) => [task, sentence(task)]),
              this.task,
              choose("task"),
            ),
          ],
    );
    const { position, error } = this;
    const scene = position && (this.picker ? this.#board() : picture(position.view));
    patch(
      this.main,
      h("div.prompt", { role: "status" }, error ? problem(error) : position && this.#prompt()),
      h("div.stage", scene ?? (!error && waiting("Setting up…"))),
      position &&
        !this.picker &&
        h(
          "div.actions",
          { class: position.over && "over" },
          this.spec.action_names.map((...each) => this.#actionButton(...each)),
        ),
    );
    const you = this.grades?.players[0];
    const label = this.game.label ?? ((action) => sentence(this.spec.action_names[action]));
    patch(
      this.aside,
      this.picker ? record("Your score", you) : you && grade(you),
      moveList(this.history, this.spec, label),
    );
  }

  // A disabled button would lose the keyboard's focus while the opponent thinks.
  #target(action) {
    return { "aria-disabled": `${!this.#canPlay(action)}`, onclick: () => this.#act(action) };
  }

  #board() {
    const target = (_, action) =>
      h("button", { ...this.#target(action), "aria-label": this.game.label(action) });
    return h(
      "div.board",
      { class: [`${this.spec.id}-board`, this.#tone()] },
      picture(this.position.view),
      h("div.targets", this.spec.action_names.map(target)),
    );
  }

  #actionButton(name, action) {
    return h(
      "button",
      this.#target(action),
      h("kbd", action + 1),
      h("span.two-lines", sentence(name), h("small", this.game.hints[name])),
    );
  }

  #tone = () => tone(this.side, this.spec.sides[this.side].name);

  #prompt() {
    const { over, winner, reason, opponent } = this.position;
    if (over) {
      const verdict = !this.picker
        ? `Your return is ${short(this.position.return)}`
        : winner == null
          ? "A draw"
          : winner === this.side
            ? "You win"
            : `${opponent} wins`;
      return [
        h("strong", verdict),
        h("span.muted", words(reason)),
        h("button.primary", { onclick: () => this.#again() }, "Play again"),
      ];
    }
    if (this.busy && this.picker) return [h("span.spinner"), `${opponent} is thinking…`];
    const keys = h("span.muted.wide", `Click, or press 1 to ${this.spec.action_names.length}`);
    return [
      this.picker && h("i.swatch", { class: this.#tone() }),
      h("strong", this.picker ? "Your move" : "Choose today’s action"),
      keys,
    ];
  }
}

/** The position with the person's own stone on it, to show while the opponent thinks. */
function withMove(position, [row, column]) {
  const state = structuredClone(position.view.state);
  state.board[row][column] = position.side;
  return { ...position, view: { state: { ...state, last: [row, column] } } };
}
