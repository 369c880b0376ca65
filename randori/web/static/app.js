// Connects the page's controls to the session, and requests each position and its analysis.

import { findChartPly } from "./chart.js";
import { installKeyboardHandlers, moveCursor } from "./keyboard.js";
import { $, renderPage, showError } from "./render.js";
import { isJsonLinesFile, postRequest, readJsonLinesGame } from "./requests.js";
import { ALL_SIDES, CHANCE, NO_SIDE, Session } from "./session.js";

const MIN_REPLY_MILLISECONDS = 350; // So that the person sees their own move first.

const config = await postRequest("config", {});
const session = new Session(config);
let position = null; // The server's description of the displayed position; null while it loads.
let analysis = null;
let isHintRequested = false;
let hasFailed = false; // The analysis of the position failed.
let jsonLinesFile = null;
let abortController = new AbortController(); // Aborts the requests about the previous position.

function buildView() {
  const { ending, mover } = position;
  const isOver = Boolean(ending || (session.result && !session.game.isLoaded));
  const canMove = !isOver && session.isHuman(mover) && (session.isAtEnd || !session.isOnServer);
  return {
    config,
    session,
    position,
    analysis,
    hasFailed,
    canMove,
    canAnalyze: mover !== CHANCE && position.legal.length > 0,
    isHintRequested: isHintRequested && canMove,
    canMark: session.isAtEnd && Boolean(ending?.owners.length),
    isPlayerTurn: !isOver && session.isAtEnd && !session.isHuman(mover),
  };
}

function refreshPage() {
  if (position) renderPage(buildView());
  session.save();
}

// Requests the analysis of the displayed position, and plays the PLAYER's move on its turn.
async function analyzePosition(signal) {
  const { isPlayerTurn, canAnalyze } = buildView();
  const { mover } = position;
  if (!canAnalyze || !(isPlayerTurn || config.has_estimates || isHintRequested)) return;
  const delay = isPlayerTurn ? MIN_REPLY_MILLISECONDS : 0;
  const [result] = await Promise.all([
    postRequest("analyze", session.buildRequest(), signal),
    new Promise((resolve) => setTimeout(resolve, delay)),
  ]);
  if (signal.aborted) return;
  analysis = result;
  if (result.value !== null) session.game.values[session.game.ply] = result.player_values;
  if (!isPlayerTurn) return refreshPage();
  if (result.action === null) session.resignGame(mover);
  else session.playMove(mover, result.action);
  updatePosition();
}

// Requests the displayed position. At the end of a game in progress, chance moves first, and in a
// game on the server the other seats do too. It throws if `signal` is aborted.
async function requestPosition(signal) {
  if (session.isOnServer) {
    session.setVisibleMoves(await postRequest("advance", session.buildRequest(), signal));
  }
  while (true) {
    const description = await postRequest("position", session.buildRequest(), signal);
    const outcome = description.sampled_outcome;
    if (outcome === null || !session.isAtEnd || session.isHuman(CHANCE)) return description;
    session.playMove(CHANCE, outcome);
  }
}

async function updatePosition() {
  abortController.abort();
  abortController = new AbortController();
  const { signal } = abortController;
  position = analysis = null;
  hasFailed = false;
  session.save();
  try {
    position = await requestPosition(signal);
    const { values, ply } = session.game;
    if (position.ending) values[ply] = position.final_values;
    refreshPage();
    await analyzePosition(signal);
  } catch (error) {
    if (signal.aborted) return;
    hasFailed = true;
    showError(error);
    $("retry").hidden = false; // Also if there is no position to render.
    refreshPage();
  }
}

function applyChange(edit = () => {}) {
  isHintRequested = false;
  showError(null);
  edit();
  $("side").value = session.settings.side;
  updatePosition();
}

function goToPly(ply) {
  if (ply !== session.game.ply && ply >= 0 && ply <= session.moves.length) {
    applyChange(() => session.goToPly(ply));
  }
}

function handleMoveClick({ target }) {
  const control = target.closest("[data-action]");
  if (!control || !position) return;
  if (control.matches(".cell")) moveCursor(control);
  const action = Number(control.dataset.action);
  if (control.matches(".markable")) return applyChange(() => session.toggleGroup(action));
  if (!buildView().canMove || (position.mover === CHANCE && control.matches(".cell"))) return;
  if (position.legal.some((move) => move.action === action)) {
    applyChange(() => session.playMove(position.mover, action));
  } else {
    showError(new Error(`${control.dataset.name} is not a legal move here.`));
  }
}

async function openRecord(data) {
  const record = await postRequest("load", data);
  applyChange(() => session.openRecord(record));
  const { values } = session.game;
  const reviewedValues = await postRequest("review", record);
  reviewedValues.forEach((value, ply) => (values[ply] ??= value));
  refreshPage();
}

async function openFile(file) {
  jsonLinesFile = isJsonLinesFile(file) ? file : null;
  $("game-selector").hidden = !jsonLinesFile;
  $("game-number").value = 1;
  await openRecord(jsonLinesFile ? await readJsonLinesGame(file, 1) : file);
}

async function saveRecord() {
  const href = URL.createObjectURL(new Blob([await postRequest("save", session.buildRequest())]));
  Object.assign(document.createElement("a"), { href, download: `game${config.suffix}` }).click();
}

$("board").onclick = $("other-moves").onclick = handleMoveClick;
$("first").onclick = () => goToPly(0);
$("back").onclick = () => goToPly(session.game.ply - 1);
$("forward").onclick = () => goToPly(session.game.ply + 1);
$("last").onclick = () => goToPly(session.moves.length);
$("undo").onclick = () => goToPly(session.undoPly);
$("played").onclick = ({ target }) => goToPly(Number(target.dataset.ply));
$("chart").onclick = ({ clientX }) => goToPly(findChartPly($("chart"), clientX));
$("new").onclick = () => applyChange(() => session.startNewGame());
$("resume").onclick = () => applyChange(() => session.resumeAgainstPlayer());
$("retry").onclick = () => applyChange();
$("dismiss").onclick = () => showError(null);
$("restore").onclick = () => {
  if (session.previousGames.length) applyChange(() => session.restorePreviousGame());
};
$("hint").onclick = () => {
  if (position && !(buildView().canMove && buildView().canAnalyze)) return;
  isHintRequested = true;
  const isAnalysisExpected = !hasFailed && (!position || config.has_estimates);
  analysis || isAnalysisExpected ? refreshPage() : updatePosition();
};
$("settings").onchange = ({ target }) => {
  if (target.id === "side") session.selectSide(target.value);
  else session.settings[target.id] = target.value;
  target.id === "overlay" ? refreshPage() : applyChange();
};
$("load").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files;
  $("file").value = ""; // So that selecting the same file again is a change.
  if (file) openFile(file).catch(showError);
};
$("game-number").onchange = ({ target }) => {
  readJsonLinesGame(jsonLinesFile, Number(target.value)).then(openRecord).catch(showError);
};
$("save").onclick = () => saveRecord().catch(showError);
installKeyboardHandlers();

document.title = `${config.game} · Randori`;
document.body.classList.toggle("scored", config.has_scores);
$("rate-title").textContent = config.has_scores
  ? `Expected ${config.has_hidden_information ? "further" : "final"} score`
  : `${config.sides[0]}'s win rate`;
$("file").accept = `${config.suffix},.jsonl,.gz`;
$("side").append(...config.sides.map((name, side) => new Option(name, side)));
if (config.sides.length > 1 && !config.has_hidden_information) {
  $("side").append(new Option(config.sides.length > 2 ? "All sides" : "Both sides", ALL_SIDES));
}
$("side").append(new Option("No side (watch)", NO_SIDE));
for (const level of config.levels) {
  $("strength").append(new Option(level ? `${level} simulations` : "Instinct alone", level));
}
for (const [id, value] of Object.entries(session.settings)) $(id).value = value;
for (const element of document.querySelectorAll(".searching")) {
  element.hidden = !config.levels.length;
}
for (const element of document.querySelectorAll(".estimating")) {
  element.hidden = !config.has_estimates;
}
updatePosition();
