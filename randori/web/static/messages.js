// The page's sentences about a position and a game. `view` is the object that `app.js` renders.

import { CHANCE } from "./session.js";

// Formats a score with up to two decimals, or with none if it is large.
export function formatNumber(score) {
  const maximumFractionDigits = Math.abs(score) < 1000 ? 2 : 0;
  return score.toLocaleString("en-US", { maximumFractionDigits, signDisplay: "negative" });
}

function formatResult({ termination, winner, lead, text }, sides) {
  if (termination === "resignation" && sides.length === 2) return `${sides[1 - winner]} resigns`;
  if (text) return `Result: ${text}`;
  if (winner === null) return termination === "score" ? "A draw" : "The game was void";
  return `${sides[winner]} wins${lead ? ` by ${Math.abs(lead)}` : ""}`;
}

export function formatStatus({ config, session, position, analysis, isHintRequested, hasFailed }) {
  const { mover, ending } = position;
  const { sides } = config;
  if (ending) return ending.text;
  const isHumanTurn = session.isHuman(mover);
  if (mover === CHANCE) return isHumanTurn ? "Choose the chance outcome" : "Chance to move";
  const turn = isHumanTurn && !session.isPlayingAllSides ? "Your move" : `${sides[mover]} to move`;
  if (isHintRequested && analysis) {
    const [move] = analysis.principal_variation;
    return move ? `${turn}: try ${move}` : `${turn}: the engine would resign`;
  }
  if (session.result) return formatResult(session.result, sides);
  if (!isHumanTurn && session.isAtEnd) {
    return hasFailed ? `${sides[mover]} failed to move` : "Thinking…";
  }
  if (position.is_pass_forced) return `${sides[mover]} has no legal move, and must pass`;
  const [lastSide] = session.moves[session.game.ply - 1] ?? [];
  if (position.was_pass_forced) return `${turn}: ${sides[lastSide]} had no legal move, and passed`;
  if (lastSide === undefined || session.isHuman(lastSide)) return turn;
  return `${turn}, after ${position.played[session.game.ply - 1]}`;
}

// The scores, the disc count, the terms of the final score, or the bonuses that apply to it.
export function formatScore({ config, position }) {
  const { board, bonuses, ending, scores } = position;
  if (scores) {
    const labels = scores.length > 1 ? config.sides : ["Score"];
    return scores.map((score, side) => `${labels[side]} ${formatNumber(score)}`).join(" · ");
  }
  const [first, second] = config.sides;
  const countValue = (cells, value) => cells.filter((cell) => cell === value).length;
  if (board?.is_scored_by_count) {
    const stones = board.stones.flat();
    return `${first} ${countValue(stones, 1)} · ${second} ${countValue(stones, 2)}`;
  }
  const terms = Object.entries(bonuses);
  if (!ending?.owners.length) return terms.map(([name, points]) => `${name} ${points}`).join(" · ");
  const bonusText = terms
    .map(([name, points]) => ` ${points < 0 ? "−" : "+"} ${Math.abs(points)} ${name}`)
    .join("");
  const { owners } = ending;
  return `${first} ${countValue(owners, 1)} · ${second} ${countValue(owners, -1)}${bonusText}`;
}

export function formatTitle({ config, session }) {
  const { player_names: names, result } = session.game.record;
  const isSolitaire = config.sides.length === 1;
  if (!session.game.isLoaded) {
    return `${config.game} ${isSolitaire ? "with" : "against"} ${config.player}`;
  }
  const players = config.sides.map((side, index) =>
    names?.[index] ? `${names[index]} (${side})` : side,
  );
  const recordedResult = result && !isSolitaire && (result.text ?? formatResult(result, config.sides));
  return [players.join(" against "), recordedResult].filter(Boolean).join(" · ");
}
