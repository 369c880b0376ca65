// The chart of win rates or expected scores, which is also a slider over the plies of the game.

import { addShape } from "./svg.js";

const WIDTH = 300;
const HEIGHT = 90;
const MARGIN = 6;
const MIN_PLY_RANGE = 10;

const computePlyWidth = (moveCount) => (WIDTH - 2 * MARGIN) / Math.max(moveCount, MIN_PLY_RANGE);

// Draws one player's `values`, by ply. An unknown value is null.
function drawCurve(group, values, currentPly, getX, getY) {
  const points = values.flatMap((value, ply) => (value == null ? [] : [[getX(ply), getY(value)]]));
  if (!points.length) return;
  const curve = points.join(" ");
  const area = `${points[0][0]},${getY(0)} ${curve} ${points.at(-1)[0]},${getY(0)}`;
  addShape(group, "polygon", { class: "area", points: area });
  addShape(group, "polyline", { class: "curve", points: curve });
  if (values[currentPly] == null) return;
  addShape(group, "circle", { cx: getX(currentPly), cy: getY(values[currentPly]), r: 3.5 });
}

// The range of the vertical axis includes 0 and all of `curves`.
function computeScoreRange(curves) {
  const scores = curves.flat().filter((score) => score != null);
  const [minScore, maxScore] = [Math.min(0, ...scores), Math.max(0, ...scores)];
  return minScore < maxScore ? [minScore, maxScore] : [-1, 1];
}

// `values` has the players' values at each ply. With scores, each player has a curve. Otherwise
// there is one curve, of the first player's value from -1 to 1.
export function drawChart(svg, config, values, currentPly, moveCount) {
  const sides = config.has_scores ? [...config.sides.keys()] : [0];
  const curves = sides.map((side) => values.map((playerValues) => playerValues?.[side]));
  const [minValue, maxValue] = config.has_scores ? computeScoreRange(curves) : [-1, 1];
  const getX = (ply) => MARGIN + ply * computePlyWidth(moveCount);
  const getY = (value) =>
    MARGIN + ((HEIGHT - 2 * MARGIN) * (maxValue - value)) / (maxValue - minValue);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  Object.assign(svg, { ariaValueNow: currentPly, ariaValueMax: moveCount });
  addShape(svg, "path", { class: "even", d: `M0 ${getY(0)}H${WIDTH}` });
  addShape(svg, "path", { class: "current", d: `M${getX(currentPly)} 0V${HEIGHT}` });
  curves.forEach((curve, side) => {
    const group = addShape(svg, "g", curves.length > 1 ? { class: `side-${side}` } : {});
    drawCurve(group, curve, currentPly, getX, getY);
  });
}

// Returns the ply that is drawn nearest to the viewport coordinate `clientX`.
export function findChartPly(svg, clientX) {
  const { left, width } = svg.getBoundingClientRect();
  const moveCount = Number(svg.ariaValueMax);
  const x = ((clientX - left) / width) * WIDTH;
  return Math.max(0, Math.min(Math.round((x - MARGIN) / computePlyWidth(moveCount)), moveCount));
}
