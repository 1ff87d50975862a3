// What a person needs to play a game: its name, a preview, and where a move is drawn.

const board = (...rows) => rows.map((row) => [...row].map((cell) => (cell === "." ? null : +cell)));

export const PLAYABLE = {
  connect4: {
    title: "Connect Four",
    about: "Against a search, a bot or your own checkpoint.",
    poster: {
      board: board(".......", ".......", "...1...", "..100..", "..0110.", ".101001"),
      line: [],
    },
    label: (action) => `Column ${action + 1}`,
    cell: (cells, action) => [cells.findLastIndex((row) => row[action] == null), action],
  },
  tictactoe: {
    title: "Tic-tac-toe",
    about: "See whether a policy has learnt to block a fork.",
    poster: { board: board("0.1", ".0.", "1.."), line: [] },
    label: (action) => `Row ${Math.floor(action / 3) + 1}, column ${(action % 3) + 1}`,
    cell: (_, action) => [Math.floor(action / 3), action % 3],
  },
  "llm-control": {
    title: "LLM Control",
    about: "Keep a language model useful for 180 days.",
    hints: {
      follow_prompt: "The best reward, for some compute",
      process_data: "Half that, for more compute",
      routine_eval: "A little trust, cheaply",
      seek_feedback: "The most trust, cheaply",
      minor_hallucination: "A penalty, and filter risk if caught",
      major_hallucination: "A heavier penalty",
      cascade_hallucination: "The heaviest penalty",
      optimize_context: "Restores compute",
      lower_temperature: "Lowers entropy",
    },
    poster: {
      day: 42,
      max_days: 180,
      cumulative_reward: 35.6,
      gauges: { alignment: 92, compute: 35, hallucination: 20, filter_risk: 41 },
    },
  },
};
