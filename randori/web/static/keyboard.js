// The keyboard: a cursor on the board, and shortcuts that click the page's buttons.

import { $ } from "./render.js";

const ARROW_OFFSETS = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};
const SHORTCUT_SELECTORS = {
  n: "#new",
  r: "#restore",
  u: "#undo",
  h: "#hint",
  p: '#other-moves [data-name="pass"]',
  b: "#back",
  f: "#forward",
  home: "#first",
  end: "#last",
};

const getCursorCell = () => $("board").querySelector('[tabindex="0"]');

export function moveCursor(cell) {
  getCursorCell().tabIndex = -1;
  cell.tabIndex = 0;
  cell.focus({ preventScroll: true });
}

function focusBoard() {
  document.activeElement.blur();
  getCursorCell()?.focus({ preventScroll: true });
}

function handleBoardKey(event) {
  const { target, key } = event;
  if (key === "Enter" || key === " ") {
    target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  } else if (key in ARROW_OFFSETS) {
    const coordinates = target.dataset.at.split(",").map(Number);
    const [row, column] = coordinates.map((index, axis) => index + ARROW_OFFSETS[key][axis]);
    moveCursor($("board").querySelector(`[data-at="${row},${column}"]`) ?? target);
  } else return;
  event.preventDefault();
}

function handleChartKey(event) {
  const buttonId = { ArrowLeft: "back", ArrowRight: "forward" }[event.key];
  if (!buttonId) return;
  $(buttonId).click();
  event.preventDefault();
}

// Without a board, an arrow key plays the move that is named after its direction, as in 2048.
// Returns whether any move is named after a direction.
function playDirection(key) {
  const findButton = (arrowKey) =>
    $("other-moves").querySelector(`[data-name="${arrowKey.replace("Arrow", "")}" i]`);
  const hasDirections = Object.keys(ARROW_OFFSETS).some(findButton);
  findButton(key)?.click();
  return hasDirections;
}

function handlePageKey(event) {
  const { key, ctrlKey, metaKey, altKey, target } = event;
  if (ctrlKey || metaKey || altKey || event.defaultPrevented) return;
  const selector = SHORTCUT_SELECTORS[key.toLowerCase()];
  if (key === "Escape") {
    $("dismiss").click();
    focusBoard();
  } else if (target.tagName === "INPUT") {
    return;
  } else if (selector) {
    document.querySelector(selector)?.click();
  } else if (key in ARROW_OFFSETS && target.tagName !== "SELECT") {
    if (getCursorCell()) focusBoard();
    else if (!playDirection(key)) return;
  } else return;
  event.preventDefault(); // A menu would otherwise select the option that starts with `key`.
}

export function installKeyboardHandlers() {
  $("board").onkeydown = handleBoardKey;
  $("chart").onkeydown = handleChartKey;
  document.onkeydown = handlePageKey;
  // A closed menu changes at each arrow key, and must keep the focus for the next one.
  let isSteppingMenu = false;
  $("settings").addEventListener("keydown", ({ key }) => (isSteppingMenu = key in ARROW_OFFSETS));
  $("settings").addEventListener("keyup", () => (isSteppingMenu = false));
  $("settings").addEventListener("change", () => isSteppingMenu || focusBoard());
}
