// Draws a position as SVG. One cell is one unit wide.

import { addShape } from "./svg.js";

const MARGIN = 0.55;

const range = (count) => [...Array(count).keys()];
const joinClasses = (...names) => names.filter(Boolean).join(" ");

function listStarLines(size) {
  const edge = size >= 13 ? 3 : 2;
  if (size < 9) return [];
  return size % 2 ? [edge, (size - 1) / 2, size - 1 - edge] : [edge, size - 1 - edge];
}

function drawSurface(svg, board, rows, columns) {
  const margin = board.column_names.length ? MARGIN : 0.15;
  const [width, height] = [columns + 2 * margin, rows + 2 * margin];
  svg.setAttribute("viewBox", `${-margin} ${-margin} ${width} ${height}`);
  const shine = addShape(svg, "radialGradient", { id: "shine", cx: 0.35, cy: 0.3, r: 0.75 });
  for (const [offset, color] of [[0, "#ffffff66"], [0.45, "#ffffff08"], [1, "#00000033"]]) {
    addShape(shine, "stop", { offset, "stop-color": color });
  }
  const bounds = { x: -margin, y: -margin, width, height };
  addShape(svg, "rect", { class: "surface", ...bounds, rx: width / 50 });

  const inset = board.style === "go" ? 0.5 : 0;
  let lines = range(rows + (inset ? 0 : 1)).map((index) => index + inset);
  if (board.style === "tictactoe") lines = lines.slice(1, -1);
  if (board.style !== "connect4") {
    const segments = lines.map(
      (offset) => `M${inset} ${offset}H${columns - inset}M${offset} ${inset}V${rows - inset}`,
    );
    addShape(svg, "path", { class: "grid", d: segments.join("") });
  }
  const stars = board.style === "go" ? listStarLines(rows) : [];
  for (const [i, row] of stars.entries()) {
    for (const [j, column] of stars.entries()) {
      const isShown = rows >= 19 || stars.length === 2 || (i + j) % 2 === 0;
      if (!isShown) continue;
      addShape(svg, "circle", { class: "star", cx: column + 0.5, cy: row + 0.5, r: 0.08 });
    }
  }
  board.column_names.forEach((name, column) => {
    addShape(svg, "text", { class: "label", x: column + 0.5, y: rows + 0.24 }, name);
  });
  board.row_names.forEach((name, row) => {
    addShape(svg, "text", { class: "label", x: -0.24, y: row + 0.5 }, name);
  });
}

function drawStone(cell, style, side, classes) {
  const group = addShape(cell, "g", { class: `side-${side} ${classes}` });
  if (style === "tictactoe") {
    if (side) addShape(group, "circle", { class: "mark", r: 0.26 });
    else addShape(group, "path", { class: "mark", d: "M-.24 -.24L.24 .24M.24 -.24L-.24 .24" });
    return;
  }
  const r = style === "go" ? 0.47 : 0.41;
  if (style !== "connect4") addShape(group, "circle", { class: "shadow", r, cx: 0.03, cy: 0.05 });
  addShape(group, "circle", { class: "stone", r });
  addShape(group, "circle", { r, fill: "url(#shine)" });
  if (classes.includes("newest")) addShape(group, "circle", { class: "last", r: 0.17 });
}

// `owner` is 1 for the first player and -1 for the second.
function drawTerritory(cell, owner) {
  const bounds = { x: -0.15, y: -0.15, width: 0.3, height: 0.3 };
  addShape(cell, "rect", { class: `territory side-${Number(owner < 0)}`, ...bounds });
}

function drawMove(cell, style, view, move) {
  if (view.canMove) drawStone(cell, style, view.mover, "ghost");
  if (view.canMove && style === "othello") addShape(cell, "circle", { class: "open", r: 0.09 });
  if (move.figure) {
    const r = style === "tictactoe" ? 0.36 : 0.41;
    const opacity = 0.5 + 0.5 * move.heat;
    addShape(cell, "circle", { class: "heat", r, opacity });
    addShape(cell, "text", { class: "figure" }, move.figure);
  }
  if (move.isHint) addShape(cell, "circle", { class: "hint", r: 0.44 });
}

// In Connect Four a column is one control, and a move shows where its disc would land.
export function drawBoard(svg, board, view) {
  const { style, stones, actions } = board;
  const [rows, columns] = [stones.length, stones[0].length];
  const hasGravity = style === "connect4";
  svg.replaceChildren();
  drawSurface(svg, board, rows, columns);
  const controls = new Map();
  for (const row of range(rows)) {
    for (const column of range(columns)) {
      const action = actions[row][column];
      const stone = stones[row][column];
      const move = view.moves.get(action);
      const isDead = view.dead.includes(action);
      if (!controls.has(action)) {
        const name = `${board.column_names[column] ?? action + 1}${board.row_names[row] ?? ""}`;
        const pieces = hasGravity ? stones.map((line) => line[column]).reverse() : [stone];
        const owners = pieces.filter(Boolean).map((piece) => view.sides[piece - 1]).join(", ");
        const isPlayable = Boolean(move) && view.canMove;
        const isMarkable = Boolean(stone) && view.canMark;
        const control = addShape(svg, "g", {
          class: joinClasses("cell", isPlayable && "playable", isMarkable && "markable"),
          role: "button",
          tabindex: -1,
          "aria-label": `${name}, ${owners || "empty"}${isDead ? ", dead" : ""}`,
          "aria-disabled": !isPlayable && !isMarkable,
          "data-action": action,
          "data-name": name,
          "data-at": `${row},${column}`,
        });
        const size = { width: 1, height: hasGravity ? rows : 1, rx: 0.12 };
        addShape(control, "rect", { class: "target", x: column, y: row, ...size });
        controls.set(action, control);
      }
      const transform = `translate(${column + 0.5} ${row + 0.5})`;
      const cell = addShape(controls.get(action), "g", { transform });
      if (hasGravity) addShape(cell, "circle", { class: "hole", r: 0.41 });
      if (stone) {
        const isNewest = action === view.last && !(hasGravity && stones[row - 1]?.[column]);
        const classes = joinClasses("placed", isNewest && "newest", isDead && "dead");
        drawStone(cell, style, stone - 1, classes);
        if (board.winning_cells[row][column]) addShape(cell, "circle", { class: "winning", r: 0.43 });
      } else if (move && !(hasGravity && stones[row + 1]?.[column] === 0)) {
        drawMove(cell, style, view, move);
      }
      if (view.owners[action] && (!stone || isDead)) drawTerritory(cell, view.owners[action]);
    }
  }
}
