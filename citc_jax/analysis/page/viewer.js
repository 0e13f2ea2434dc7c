// The policy viewer. `viewer.py` describes its data.
"use strict";

const element = (id) => document.getElementById(id);
const { runs, colours } = JSON.parse(element("viewer-data").textContent);
const [room, curve, slider] = ["room", "curve", "frame"].map(element);
const ACTIONS = ["up", "left", "down", "right"];
const PLOT = { left: 44, top: 8, width: 400, height: 200 };
const view = { run: null, percents: null, goal: 0, pointed: null };

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The index of the item with the least distance.
function nearest(items, distance) {
  const distances = items.map(distance);
  return distances.indexOf(Math.min(...distances));
}

// Where a pointer is, in the units of an SVG.
function pointIn(svg, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

function centre(cell) {
  return { x: (cell % view.run.side) + 0.5, y: Math.floor(cell / view.run.side) + 0.5 };
}

function chances(cell) {
  const { side, goals } = view.run;
  const start = ((slider.valueAsNumber * goals.length + view.goal) * side * side + cell) * 4;
  return view.percents.subarray(start, start + 4);
}

// The mean first move, as long as its 1-norm.
function arrow(cell) {
  const [up, left, down, right] = chances(cell);
  const [across, along] = [(right - left) / 100, (down - up) / 100];
  const { x, y } = centre(cell);
  const degrees = (Math.atan2(along, across) * 180) / Math.PI;
  const size = Math.abs(across) + Math.abs(along);
  return shape("path", {
    class: "arrow",
    "data-cell": cell,
    d: "M-.38 -.04H.1V-.15L.38 0L.1 .15V.04H-.38Z",
    transform: `translate(${x} ${y}) rotate(${degrees}) scale(${size})`,
  });
}

function drawRoom() {
  const { side, goals } = view.run;
  const [cheese, stored, walls] = [goals[view.goal], new Set(goals), new Set(view.run.walls[view.goal])];
  const cells = [...Array(side * side).keys()];
  const squares = cells.map((cell) => {
    const { x, y } = centre(cell);
    const kind = walls.has(cell) ? "square wall" : stored.has(cell) ? "square" : "square unstored";
    return shape("rect", { class: kind, x: x - 0.5, y: y - 0.5, width: 1, height: 1 });
  });
  const { x, y } = centre(cheese);
  room.setAttribute("viewBox", `0 0 ${side} ${side}`);
  room.replaceChildren(
    ...squares,
    ...cells.filter((cell) => cell !== cheese && !walls.has(cell)).map(arrow),
    shape("circle", { id: "cheese", "data-cell": cheese, cx: x, cy: y, r: 0.32, fill: colours.cheese }),
  );
}

function placeOf(step) {
  const last = Math.max(view.run.curve.at(-1)[0], 1);
  return PLOT.left + (PLOT.width * Math.log1p(step / 5)) / Math.log1p(last / 5);
}

function drawCurve() {
  const points = view.run.curve;
  const most = Math.max(...points.map(([, regret]) => regret), 1e-3);
  const heightOf = (regret) => PLOT.top + PLOT.height * (1 - regret / most);
  const { left, top, width, height } = PLOT;
  const shades = points.slice(0, -1).flatMap(([step, , phase], index) => {
    const [x, end] = [placeOf(step), placeOf(points[index + 1][0])];
    const box = { class: "shade", x, y: top, width: end - x, height, fill: colours.phases[phase] };
    return box.fill ? [shape("rect", box)] : [];
  });
  const steps = [0, 10, 100, 1e3, 1e4, 1e5, 1e6].filter((step) => step <= points.at(-1)[0]);
  const line = points.map(([step, regret]) => `${placeOf(step)},${heightOf(regret)}`).join(" ");
  const { step, regret } = view.run.frames[slider.valueAsNumber];
  curve.replaceChildren(
    ...shades,
    shape("rect", { class: "border", x: left, y: top, width, height }),
    ...steps.map((at) => shape("text", { x: placeOf(at), y: heightOf(0) + 16 }, at.toLocaleString("en"))),
    ...[0, most].map((at) => shape("text", { x: left - 20, y: heightOf(at) + 4 }, at.toFixed(2))),
    shape("text", { x: left - 22, y: heightOf(most / 2) }, "regret"),
    shape("text", { x: left + width / 2, y: heightOf(0) + 34 }, "update"),
    shape("polyline", { points: line, fill: "none", stroke: colours.regret, "stroke-width": 2 }),
    shape("path", { d: `M${placeOf(step)} ${top}v${height}`, stroke: "black" }),
    shape("circle", { cx: placeOf(step), cy: heightOf(regret), r: 4 }),
  );
}

function describe() {
  const { step, regret, phase } = view.run.frames[slider.valueAsNumber];
  const label = phase in colours.phases ? `phase ${phase}` : "in no phase";
  const state = `Update ${step.toLocaleString("en")}: ${label}, regret ${regret.toFixed(3)}`;
  element("state").textContent = state;
  const asked = ![null, view.run.goals[view.goal], ...view.run.walls[view.goal]].includes(view.pointed);
  element("chances").textContent = asked
    ? ACTIONS.map((name, action) => `${name} ${chances(view.pointed)[action]}%`).join(", ")
    : "Point at a cell for the chance of each move.";
}

function draw() {
  drawRoom();
  drawCurve();
  describe();
}

function moveCheese({ x, y }) {
  view.goal = nearest(view.run.goals, (cell) => Math.hypot(centre(cell).x - x, centre(cell).y - y));
  draw();
}

async function showRun() {
  const run = runs[element("run").selectedIndex];
  const percents = await unpack(run.percents);
  if (run !== runs[element("run").selectedIndex]) return; // Another was chosen meanwhile.
  const sameRoom = view.run?.side === run.side;
  const cheese = sameRoom ? centre(view.run.goals[view.goal]) : { x: run.side / 2, y: run.side / 2 };
  const step = view.run?.frames[slider.valueAsNumber].step ?? run.frames.at(-1).step;
  Object.assign(view, { run, percents, pointed: null });
  slider.max = run.frames.length - 1;
  slider.value = nearest(run.frames, (frame) => Math.abs(frame.step - step));
  element("lattice").hidden = run.everywhere;
  element("levels").hidden = !run.mazes;
  moveCheese(cheese);
}

function scrub(event) {
  if (!event.buttons) return;
  curve.setPointerCapture(event.pointerId);
  const { x } = pointIn(curve, event);
  slider.value = nearest(view.run.frames, (frame) => Math.abs(placeOf(frame.step) - x));
  draw();
}

function point(event) {
  const { side } = view.run;
  const { x, y } = pointIn(room, event);
  const [column, row] = [x, y].map((at) => Math.min(Math.max(Math.floor(at), 0), side - 1));
  view.pointed = row * side + column;
  describe();
}

// The arrow keys move the cheese to the nearest stored place in their direction.
function press(event) {
  const move = { ArrowUp: [-1, 0], ArrowLeft: [0, -1], ArrowDown: [1, 0], ArrowRight: [0, 1] }[event.key];
  if (!move) return;
  event.preventDefault();
  const from = centre(view.run.goals[view.goal]);
  view.goal = nearest(view.run.goals, (cell, goal) => {
    const [down, right] = [centre(cell).y - from.y, centre(cell).x - from.x];
    const [ahead, aside] = [down * move[0] + right * move[1], down * move[1] + right * move[0]];
    if (ahead > 0) return ahead + 3 * Math.abs(aside);
    return goal === view.goal ? Number.MAX_VALUE : Infinity;
  });
  draw();
}

element("run").append(...runs.map((run) => new Option(run.title)));
element("run").hidden = runs.length === 1;
showRun().then(() => {
  element("run").addEventListener("change", showRun);
  slider.addEventListener("input", draw);
  curve.addEventListener("pointerdown", scrub);
  curve.addEventListener("pointermove", scrub);
  room.addEventListener("pointerdown", (event) => moveCheese(pointIn(room, event)));
  room.addEventListener("pointermove", point);
  room.addEventListener("keydown", press);
});
