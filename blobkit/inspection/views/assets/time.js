// The estimated time: each engine's tasks on a time axis, and the table of nodes.

const SHORTEST_VIEW = 10; // microseconds
const slots = named(data.time?.slots ?? [], "lane start end node critical");
const timeLanes = ["critical path", ...(data.time?.lanes ?? [])];
const timeEnd = slots.reduce((last, slot) => Math.max(last, slot.end), 1);
const timeShown = { start: 0, length: timeEnd };

const timeScale = () => (byId("engines").clientWidth - GUTTER) / timeShown.length;
const timeX = (time) => GUTTER + (time - timeShown.start) * timeScale();
const microseconds = (time) => time.toLocaleString("en-US", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const nodeOf = (slot) => data.time.nodes[slot.node].node;

function timeFacts(task) {
  const slot = slots[task.index];
  if (!slot) return [];
  const when = `${microseconds(slot.end - slot.start)} us, from ${microseconds(slot.start)}`;
  return [["node", nodeOf(slot)], ["estimated", when + (slot.critical ? ", on the critical path" : "")]];
}

/** The round step, of 1, 2 or 5 times a power of ten, that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

function drawTime() {
  timeShown.start = clamp(timeShown.start, 0, timeEnd - timeShown.length);
  Object.assign(byId("time-pan"), { max: timeEnd - timeShown.length, value: timeShown.start, disabled: timeShown.length >= timeEnd });
  const { pen, colours, width } = surface("engines", laneY(timeLanes.length) + 2);
  const scale = timeScale();
  const x = (time) => GUTTER + (time - timeShown.start) * scale;
  timeLanes.forEach((name, lane) => {
    pen.fillStyle = colours.panel;
    pen.fillRect(GUTTER, laneY(lane) + 1, width, LANE - 2);
    pen.fillStyle = colours.ink;
    pen.fillText(name, 0, laneY(lane) + LANE / 2);
  });
  clipToSteps(pen, width);
  const tick = roundStep(80 / scale);
  pen.fillStyle = colours.faint;
  for (let count = Math.ceil(timeShown.start / tick); x(count * tick) < width - 50; count++) {
    pen.fillRect(x(count * tick), 2, 1, AXIS - 2);
    pen.fillText(`${grouped(count * tick)} us`, x(count * tick) + 4, AXIS / 2);
  }
  // With a choice, the tasks of other nodes fade.
  const choice = slots[chosen.task?.index];
  const box = (slot, lane) => {
    const length = (slot.end - slot.start) * scale;
    return [x(slot.start), laneY(lane) + 2, Math.max(length > 4 ? length - 1 : length, 1), LANE - 4];
  };
  for (const slot of slots) {
    if (slot.end < timeShown.start || slot.start > timeShown.start + timeShown.length) continue;
    pen.globalAlpha = !choice || slot.node === choice.node ? 1 : 0.35;
    pen.fillStyle = colours[tasks[slot.index].colour];
    pen.fillRect(...box(slot, slot.lane + 1));
    if (slot.critical) pen.fillRect(...box(slot, 0));
  }
  Object.assign(pen, { globalAlpha: 1, strokeStyle: colours.ink, lineWidth: 2 });
  if (choice) pen.strokeRect(...box(choice, choice.lane + 1));
}

function revealTime(task) {
  const slot = slots[task.index];
  if (!slot) return;
  if (slot.end < timeShown.start || slot.start > timeShown.start + timeShown.length) timeShown.start = slot.start - timeShown.length / 2;
  drawTime();
}

/** The task under the pointer, or within a few pixels of it. */
function slotAt({ offsetX, offsetY }) {
  const lane = Math.floor((offsetY - AXIS) / LANE);
  const time = timeShown.start + (offsetX - GUTTER) / timeScale();
  const distance = (slot) => Math.max(slot.start - time, time - slot.end, 0);
  const inLane = offsetX < GUTTER ? [] : slots.filter((slot) => (lane ? slot.lane === lane - 1 : slot.critical));
  const best = inLane.reduce((one, other) => (distance(other) < distance(one) ? other : one), inLane[0]);
  return best && distance(best) * timeScale() <= 4 ? best : undefined;
}

function chooseNode(number) {
  const longest = slots.filter((slot) => slot.node === number).reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
  chooseTask(tasks[longest.index]);
}

function drawNodeTimes() {
  const columns = { critical_us: "Critical path (us)", shave_us: "SHAVE (us)", dpu_us: "DPU (us)", dma_us: "DMA (us)" };
  const head = element("tr", {}, ["Node", ...Object.values(columns)].map((heading) => element("th", {}, heading)));
  const rows = data.time.nodes.map((row, number) => {
    const times = Object.keys(columns).map((key) => element("td", {}, row[key] ? microseconds(row[key]) : ""));
    return element("tr", {}, element("td", {}, link(row.node, () => chooseNode(number))), times);
  });
  byId("node-times").append(element("table", {}, head, rows));
}

function setUpTime() {
  if (!slots.length || !tasks.length) {
    byId("time").replaceChildren(byId("time").firstElementChild, element("p", { className: "hint" }, "Its tasks have no order that could be timed."));
    return;
  }
  const parts = Object.entries(data.time.estimated_parts_us).filter(([, time]) => time);
  const sum = parts.map(([part, time]) => `${part.replace("_", " ")} ${microseconds(time)}`).join(" + ");
  byId("time-total").textContent = `${microseconds(data.time.estimated_us)} us = ${sum}`;
  if (data.time.calls_not_run) byId("time-gap").textContent = "The kernels did not run, so their times are too low: use view --profile.";
  Object.assign(byId("engines"), {
    onclick: (event) => {
      const slot = slotAt(event);
      if (slot) chooseTask(tasks[slot.index]);
    },
    onmouseleave: (event) => showTip(event),
    onmousemove: (event) => {
      const slot = slotAt(event);
      showTip(event, slot && `${nodeOf(slot)}: ${tasks[slot.index].name}, ${microseconds(slot.end - slot.start)} us`);
      event.target.style.cursor = slot ? "pointer" : "";
    },
  });
  byId("time-zoom").disabled = timeEnd <= SHORTEST_VIEW;
  byId("time-zoom").oninput = ({ target }) => {
    const centre = slots[chosen.task?.index]?.start ?? timeShown.start + timeShown.length / 2;
    timeShown.length = timeEnd * (SHORTEST_VIEW / timeEnd) ** (target.value / 100);
    timeShown.start = centre - timeShown.length / 2;
    drawTime();
  };
  byId("time-pan").oninput = ({ target }) => {
    timeShown.start = Number(target.value);
    drawTime();
  };
  addEventListener("resize", drawTime);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawTime);
  drawNodeTimes();
  drawTime();
}
