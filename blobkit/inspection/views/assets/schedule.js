// The schedule and CMX use: two canvases over the same steps.

const GUTTER = 128; // pixels for the names of lanes
const AXIS = 20;
const LANE = 20;
const TILE_HEIGHT = 110;
const TILE_GAP = 12;
const FEWEST_STEPS = 24;
const stepCount = tasks.reduce((most, task) => Math.max(most, task.step + 2), 1);
const lanes = data.queues.map((_, queue) => tasks.filter((task) => task.queue === queue));
const shown = { first: 0, count: stepCount };

const stepWidth = () => (byId("lanes").clientWidth - GUTTER) / shown.count;
const stepX = (step) => GUTTER + (step - shown.first) * stepWidth();
const stepAt = (x) => shown.first + (x - GUTTER) / stepWidth();
const laneY = (lane) => AXIS + lane * LANE;
const tileY = (number) => number * (TILE_HEIGHT + TILE_GAP) + 4;
const movesData = (task) => task.engine !== "DMA" || task.facts.some(([name, text]) => name === "source" && !text.startsWith("task records"));
for (const task of tasks) task.colour = movesData(task) ? task.engine : "control";

function surface(id, height) {
  const canvas = byId(id);
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  const style = getComputedStyle(canvas);
  const names = ["DMA", "DPU", "ACT", "control", "ink", "faint", "panel", "line", "paper", "wrong"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const scale = stepWidth();
  return { pen, colours, width, scale, x: (step) => GUTTER + (step - shown.first) * scale };
}

function clipToSteps(pen, width) {
  pen.beginPath();
  pen.rect(GUTTER, 0, width, 1e5);
  pen.clip();
}

function chosenBarriers() {
  if (chosen.task) return [...chosen.task.waits, ...chosen.task.posts];
  return chosen.barrier ? [chosen.barrier.index] : [];
}

function drawLanes() {
  const { pen, colours, width, scale, x } = surface("lanes", laneY(lanes.length + 1) + 2);
  [...data.queues, "barriers"].forEach((name, lane) => {
    pen.fillStyle = colours.panel;
    pen.fillRect(GUTTER, laneY(lane) + 1, width, LANE - 2);
    pen.fillStyle = colours.ink;
    pen.fillText(name, 0, laneY(lane) + LANE / 2);
  });
  clipToSteps(pen, width);
  const tick = [1, 2, 5].flatMap((k) => [1, 10, 100, 1e3, 1e4, 1e5].map((p) => k * p)).sort((a, b) => a - b).find((n) => n * scale > 60);
  pen.fillStyle = colours.faint;
  for (let step = Math.ceil(shown.first / tick) * tick; x(step) < width - 30; step += tick) pen.fillText(step, x(step), AXIS / 2);

  // With a choice, the tasks that share no barrier with it fade.
  const active = chosenBarriers();
  const waits = chosen.task?.waits ?? active;
  const posts = chosen.task?.posts ?? active;
  const isRelated = (task) => task === chosen.task || task.posts.some((k) => waits.includes(k)) || task.waits.some((k) => posts.includes(k));
  const boxWidth = Math.max(scale - (scale > 4), 1);
  for (const task of tasks) {
    if (task.step + 1 < shown.first || task.step > shown.first + shown.count) continue;
    pen.globalAlpha = !active.length || isRelated(task) ? 1 : 0.35;
    pen.fillStyle = colours[task.colour];
    pen.fillRect(x(task.step), laneY(task.queue) + 2, boxWidth, LANE - 4);
  }
  pen.globalAlpha = 1;
  pen.fillStyle = colours.faint;
  for (const barrier of barriers) pen.fillRect(x(barrier.step) - 1, laneY(lanes.length) + 4, scale > 4 ? 2 : 1, LANE - 8);
  pen.fillStyle = pen.strokeStyle = colours.ink;
  for (const index of active) pen.fillRect(x(barriers[index].step) - 1, AXIS, 1, (lanes.length + 1) * LANE);
  pen.lineWidth = 2;
  if (chosen.task) pen.strokeRect(x(chosen.task.step), laneY(chosen.task.queue) + 2, boxWidth, LANE - 4);
}

// Small models use a sliver of CMX, so the axis ends a little above the highest byte in use.
const cmxTop = occupations.reduce((top, box) => Math.max(top, box.offset + box.size), 1) * 1.05;
const tileNumber = new Map(data.tiles.map(([tile], number) => [tile, number]));

function occupationBox(box) {
  const height = Math.max((box.size / cmxTop) * TILE_HEIGHT, 1);
  return { top: tileY(tileNumber.get(box.tile)) + TILE_HEIGHT * (1 - box.offset / cmxTop) - height, height };
}

function drawTiles() {
  const { pen, colours, width, scale, x } = surface("tiles", tileY(data.tiles.length));
  data.tiles.forEach(([tile, size], number) => {
    const top = tileY(number);
    pen.fillStyle = colours.panel;
    pen.fillRect(GUTTER, top, width, TILE_HEIGHT);
    pen.textAlign = "left";
    pen.fillStyle = colours.ink;
    pen.fillText(`tile ${tile}`, 0, top + TILE_HEIGHT / 2 - 8);
    pen.fillStyle = colours.faint;
    pen.fillText(`of ${sizeText(size)}`, 0, top + TILE_HEIGHT / 2 + 8);
    pen.textAlign = "right";
    pen.fillText(sizeText(Math.round(cmxTop)), GUTTER - 6, top + 6);
    pen.fillText("0", GUTTER - 6, top + TILE_HEIGHT - 6);
  });
  clipToSteps(pen, width);
  const rectangle = (box) => {
    const { top, height } = occupationBox(box);
    const length = (box.last + 1 - box.first) * scale;
    return [x(box.first), top, Math.max(length - (length > 4), 1), height - (height > 4)];
  };
  pen.globalAlpha = 0.7;
  for (const box of occupations) {
    pen.fillStyle = colours[tasks[box.writer].colour];
    pen.fillRect(...rectangle(box));
  }
  Object.assign(pen, { globalAlpha: 1, strokeStyle: colours.ink, lineWidth: 2 });
  for (const box of occupations) if (box.writer === chosen.task?.index) pen.strokeRect(...rectangle(box));
}

function drawSchedule() {
  if (!tasks.length) return;
  shown.first = clamp(shown.first, 0, stepCount - shown.count);
  Object.assign(byId("pan"), { max: stepCount - shown.count, value: shown.first, disabled: shown.count >= stepCount });
  drawLanes();
  drawTiles();
}

function revealStep(step) {
  if (step < shown.first || step + 1 > shown.first + shown.count) shown.first = step - shown.count / 2;
  drawSchedule();
}

const nearest = (items, step) =>
  items.reduce((best, item) => (!best || Math.abs(item.step - step) < Math.abs(best.step - step) ? item : best), undefined);

/** The task or barrier under the pointer, or within a few pixels of it. */
function laneTarget({ offsetX, offsetY }) {
  const lane = Math.floor((offsetY - AXIS) / LANE);
  const isBarrier = lane === lanes.length;
  const step = stepAt(offsetX) - (isBarrier ? 0 : 0.5);
  const item = offsetX >= GUTTER && nearest(isBarrier ? barriers : (lanes[lane] ?? []), step);
  if (!item || Math.abs(item.step - step) > Math.max(isBarrier ? 0 : 0.5, 5 / stepWidth())) return undefined;
  if (isBarrier) return { text: `barrier ${item.index}`, choose: () => chooseBarrier(item) };
  const what = item.kernel === null ? item.facts.slice(0, 3).map(([, text]) => text).join("; ") : data.kernels[item.kernel].name;
  return { text: `${item.name}: ${what}`, choose: () => chooseTask(item) };
}

function tileTarget({ offsetX, offsetY }) {
  const step = stepAt(offsetX);
  const box = occupations.findLast((one) => {
    const { top, height } = occupationBox(one);
    return offsetX >= GUTTER && one.first <= step && step < one.last + 1 && top - 1 <= offsetY && offsetY <= top + height + 1;
  });
  const writer = box && tasks[box.writer];
  return box && { text: `${sizeText(box.size)} at +${hex(box.offset)}, written by ${writer.name}`, choose: () => chooseTask(writer) };
}

function moveChoice(event) {
  const { task } = chosen;
  const along = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const across = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!along && !across) return;
  event.preventDefault();
  let next = tasks[0];
  if (task && along) next = lanes[task.queue][lanes[task.queue].indexOf(task) + along];
  else if (task) next = nearest(lanes[task.queue + across] ?? [], task.step);
  if (next) chooseTask(next);
}

function setUpSchedule() {
  if (!tasks.length) {
    for (const id of ["schedule", "cmx"]) {
      byId(id).replaceChildren(byId(id).firstElementChild, element("p", { className: "hint" }, "Its tasks could not be read."));
    }
    return;
  }
  if (data.problem) byId("problem").textContent = printable(`These steps are not reliable: ${data.problem}`);
  const legend = { DMA: "DMA", control: "DMA of task records and signals", DPU: "DPU", ACT: "SHAVE" };
  byId("schedule-legend").append(...Object.entries(legend).map(([colour, text]) => swatch(colour, text)));
  for (const [id, targetOf] of [["lanes", laneTarget], ["tiles", tileTarget]]) {
    Object.assign(byId(id), {
      onclick: (event) => targetOf(event)?.choose(),
      onmouseleave: (event) => showTip(event),
      onmousemove: (event) => {
        const target = targetOf(event);
        showTip(event, target?.text);
        event.target.style.cursor = target ? "pointer" : "";
      },
    });
  }
  byId("lanes").onkeydown = moveChoice;
  byId("zoom").disabled = stepCount <= FEWEST_STEPS;
  byId("zoom").oninput = ({ target }) => {
    const centre = chosen.task?.step ?? shown.first + shown.count / 2;
    shown.count = stepCount * (FEWEST_STEPS / stepCount) ** (target.value / 100);
    shown.first = centre - shown.count / 2;
    drawSchedule();
  };
  byId("pan").oninput = ({ target }) => {
    shown.first = Number(target.value);
    drawSchedule();
  };
  addEventListener("resize", drawSchedule);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSchedule);
  drawSchedule();
}
