// The games that a person has going in this tab, one of each kind. They outlast a reload, and a
// visit to another view. A game's session stays open until it is replaced, or expires unused.

import { parse, stringify } from "./json.js";
import { Session } from "./session.js";

const savedGames = () => parse(sessionStorage.getItem("games") ?? "{}");

export const savedGame = (game) => savedGames()[game];

/** `state` has the `id` and the `seq` of the game's session, and its latest `position`. */
export function saveGame(game, state) {
  sessionStorage.setItem("games", stringify({ ...savedGames(), [game]: state }));
}

/** Forget a game, and close its session. */
export async function endGame(game) {
  const saved = savedGame(game);
  saveGame(game, undefined);
  if (saved) await new Session(saved).close();
}

export function gamesAgainst(policyId) {
  const games = Object.entries(savedGames());
  return games.filter(([, { position }]) => position?.opponent_id === policyId).map(([id]) => id);
}
