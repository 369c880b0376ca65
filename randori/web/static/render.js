// Writes the displayed position and the game around it to the page.

import { drawBoard } from "./board.js";
import { drawChart } from "./chart.js";
import { formatNumber, formatScore, formatStatus, formatTitle } from "./messages.js";
import { CHANCE } from "./session.js";

const MAX_RECENT_MOVE_COUNT = 12;
const MAX_UNWRAPPED_COLUMN_COUNT = 64;

export const $ = (id) => document.getElementById(id);

function createElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Replaces the children of `container`, and keeps the keyboard focus at the same index in it.
function replaceControls(container, children) {
  const focusedIndex = [...container.children].findIndex((child) =>
    child.contains(document.activeElement),
  );
  container.replaceChildren(...children);
  children[Math.min(focusedIndex, children.length - 1)]?.focus({ preventScroll: true });
}

export function showError(error) {
  $("error").hidden = !error;
  $("error-text").textContent = error?.message ?? "";
}

function annotateMoves({ session, position, analysis, isHintRequested }) {
  const statistic = session.settings.overlay;
  const moveStatistics = analysis?.moves ?? [];
  const maxAmount = Math.max(1e-9, ...moveStatistics.map((move) => move[statistic] ?? 0));
  const amounts = new Map(moveStatistics.map((move) => [move.action, move[statistic] ?? 0]));
  return new Map(
    position.legal.map(({ action, name, probability }) => {
      const amount = probability ?? amounts.get(action) ?? 0;
      const isFraction = probability !== null || statistic === "prior";
      const text = isFraction ? `${Math.round(100 * amount)}%` : String(amount);
      const isHint = isHintRequested && analysis?.action === action;
      return [action, { name, figure: amount >= 0.01 && text, heat: amount / maxAmount, isHint }];
    }),
  );
}

// The style sheet fits the text to the page from its size in characters.
function renderText(text) {
  const lines = text.split("\n");
  const columnCount = Math.max(1, ...lines.map((line) => line.length));
  $("text").textContent = text;
  const isDiagram = lines.length > 3 || columnCount <= MAX_UNWRAPPED_COLUMN_COUNT;
  $("text").classList.toggle("wrapped", !isDiagram);
  $("text").style.setProperty("--rows", lines.length);
  $("text").style.setProperty("--columns", columnCount);
}

function renderBoard({ config, session, position, canMove, canMark }, moves) {
  const { board, mover, ending } = position;
  const hadFocus = $("board").contains(document.activeElement);
  const cursor = $("board").querySelector('[tabindex="0"]')?.dataset.action;
  $("board").toggleAttribute("hidden", !board);
  $("text").hidden = Boolean(board);
  document.body.dataset.style = board?.style ?? "text";
  if (!board) return renderText(position.text);
  const pastMoves = session.moves.slice(0, session.game.ply);
  drawBoard($("board"), board, {
    moves: mover === CHANCE ? new Map() : moves,
    mover,
    canMove,
    canMark,
    last: pastMoves.findLast(([side]) => side !== CHANCE)?.[1],
    dead: ending?.removed_cells ?? [],
    owners: ending?.owners ?? [],
    sides: config.sides,
  });
  const centre = board.actions[(board.actions.length - 1) >> 1][(board.actions[0].length - 1) >> 1];
  const control = $("board").querySelector(`[data-action="${cursor ?? centre}"]`);
  control.tabIndex = 0;
  if (hadFocus) control.focus({ preventScroll: true });
}

function renderOtherMoves({ position, canMove }, moves) {
  const boardActions = new Set(position.mover === CHANCE ? [] : position.board?.actions.flat());
  const buttons = [...moves]
    .filter(([action]) => !boardActions.has(action))
    .map(([action, { name, figure, isHint }]) => {
      const button = createElement("button", name);
      if (figure) button.append(createElement("small", figure));
      button.classList.toggle("hinted", isHint || (canMove && position.is_pass_forced));
      button.ariaDisabled = !canMove;
      Object.assign(button.dataset, { name, action });
      return button;
    });
  replaceControls($("other-moves"), buttons);
}

function createMoveItem({ config, session, position }, index) {
  const [side] = session.moves[index];
  const item = createElement("li", position.played[index]);
  item.className = side === CHANCE ? "outcome" : `side-${side}`;
  item.title = `Move ${index + 1}: ${config.sides[side] ?? "chance"}`;
  return item;
}

// Shows the person's last move and all that followed it, in games where that is not one reply.
function renderRecentMoves(view) {
  const { config, session, position } = view;
  const { ply } = session.game;
  const firstPly = Math.max(0, session.lastHumanPly, ply - MAX_RECENT_MOVE_COUNT);
  const plies = [...position.played.keys()].slice(firstPly, ply);
  $("recent").hidden = !(config.has_chance || config.has_hidden_information || config.sides[2]);
  $("recent").replaceChildren(...plies.map((index) => createMoveItem(view, index)));
}

function renderMoveList(view) {
  const { session, position } = view;
  const { ply } = session.game;
  const items = position.played.map((_, index) => {
    const item = createMoveItem(view, index);
    item.dataset.ply = index + 1;
    item.classList.toggle("future", index >= ply);
    if (index === ply - 1) item.ariaCurrent = "step";
    return item;
  });
  $("played").replaceChildren(...items);
  $("played").scrollTop = (items[ply - 1]?.offsetTop ?? 0) - $("played").clientHeight / 2;
}

function renderControls({ config, session, position, canMove, canAnalyze, canMark, hasFailed }) {
  const { ply, isLoaded } = session.game;
  const canResume = !position.ending && !config.has_hidden_information;
  // Unlike `disabled`, `aria-disabled` leaves the keyboard focus on the button.
  $("first").ariaDisabled = $("back").ariaDisabled = ply === 0;
  $("forward").ariaDisabled = $("last").ariaDisabled = session.isAtEnd;
  $("undo").ariaDisabled = session.undoPly < 0;
  $("hint").ariaDisabled = !(canMove && canAnalyze);
  $("restore").ariaDisabled = !session.previousGames.length;
  $("ply").textContent = `${ply} / ${session.moves.length}`;
  $("retry").hidden = !hasFailed;
  $("resume").hidden = !canResume || (session.isAtEnd && !isLoaded);
  $("marking-help").hidden = !canMark;
}

// The first player's win rate, or each expected score that is known.
function createValueLabels({ has_scores: hasScores, sides }, playerValues) {
  if (!playerValues) return [];
  if (!hasScores) return [`${Math.round(50 * (1 + playerValues[0]))}%`];
  return playerValues.flatMap((score, side) => {
    if (score === null) return [];
    const label = createElement("span", formatNumber(score));
    if (sides.length > 1) Object.assign(label, { className: `side-${side}`, title: sides[side] });
    return [label];
  });
}

function renderAnalysis({ config, session, analysis, canAnalyze, hasFailed }) {
  const { ply, values } = session.game;
  const variation = analysis?.principal_variation ?? [];
  $("expected").replaceChildren(...variation.map((name) => createElement("li", name)));
  $("expected").ariaBusy = canAnalyze && !analysis && !hasFailed;
  $("rate").replaceChildren(...createValueLabels(config, values[ply]));
  drawChart($("chart"), config, values, ply, session.moves.length);
}

export function renderPage(view) {
  const { session, position } = view;
  const moves = annotateMoves(view);
  renderBoard(view, moves);
  renderOtherMoves(view, moves);
  renderRecentMoves(view);
  renderMoveList(view);
  renderControls(view);
  renderAnalysis(view);
  $("about").textContent = formatTitle(view);
  $("message").textContent = formatStatus(view);
  $("score").textContent = formatScore(view);
  $("turn").className = `side-${(position.ending ?? session.result)?.winner ?? position.mover}`;
  $("table").classList.toggle("thinking", view.isPlayerTurn && !view.hasFailed);
}
