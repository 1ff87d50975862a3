// Connect Four and tic-tac-toe. A cell is one unit square.

import { svg } from "../core/dom.js";

const cellsOf = (board) =>
  board.flatMap((sides, row) => sides.map((side, column) => ({ side, row, column })));
const isAt = (place, { row, column }) => place?.[0] === row && place[1] === column;

function winningLine(line) {
  const [[y1, x1], [y2, x2]] = [line[0], line.at(-1)].map((cell) => cell.map((n) => n + 0.5));
  return svg("line.winning-line", { x1, y1, x2, y2 });
}

export function connect4({ board, last, line }) {
  const centre = ({ row, column }) => ({ cx: column + 0.5, cy: row + 0.5 });
  const stone = (cell) =>
    svg(
      "g.stone",
      {
        class: [["red", "yellow"][cell.side], isAt(last, cell) && "latest"],
        style: { "--fall": `${-cell.row}px` },
        "data-key": `${cell.row} ${cell.column} ${cell.side}`,
      },
      cell.side != null && [
        svg("circle", { ...centre(cell), r: 0.4 }),
        svg("circle.rim", { ...centre(cell), r: 0.28 }),
      ],
    );
  return svg(
    "svg.game.connect4",
    { viewBox: "-0.2 -0.2 7.4 6.4" },
    svg("rect.rack", { x: -0.2, y: -0.2, width: 7.4, height: 6.4, rx: 0.3 }),
    cellsOf(board).map((cell) => svg("circle.hole", { ...centre(cell), r: 0.4 })),
    cellsOf(board).map(stone),
    line.length > 0 && winningLine(line),
  );
}

export function tictactoe({ board, last, line }) {
  const marks = [
    () => svg("path.mark.tone-0", { d: "M.3 .3 .7 .7M.7 .3 .3 .7" }),
    () => svg("circle.mark.tone-1", { cx: 0.5, cy: 0.5, r: 0.22 }),
  ];
  const square = (cell) =>
    svg(
      "g",
      { transform: `translate(${cell.column} ${cell.row})` },
      svg("rect.tile", {
        class: [
          isAt(last, cell) && "latest",
          line.some((place) => isAt(place, cell)) && `won tone-${cell.side}`,
        ],
        x: 0.03,
        y: 0.03,
        width: 0.94,
        height: 0.94,
        rx: 0.09,
      }),
      marks[cell.side]?.(),
    );
  return svg("svg.game.tictactoe", { viewBox: "0 0 3 3" }, cellsOf(board).map(square));
}
