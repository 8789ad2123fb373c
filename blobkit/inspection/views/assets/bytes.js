// The views of the file: its map, its bytes and its code.

const HEX_COLUMNS = 16;
const HEX_ROWS = 24;
let hexStart = 0;
let shownKernel;
let codeIsInView = false;

function mapAreas() {
  const areas = [];
  let position = 0;
  const fillTo = (end) => {
    if (end <= position) return;
    const kinds = [position, (position + end) >> 1, end - 1].map((offset) => itemAt(runs, offset).kind);
    const purpose = kinds.includes("wrapper") ? "wrapper" : kinds.includes("record") ? "linking" : "padding";
    areas.push({ name: purpose === "linking" ? "ELF headers" : purpose, purpose, offset: position, size: end - position });
  };
  for (const section of sections) {
    fillTo(section.offset);
    areas.push(section);
    position = Math.max(position, section.offset + section.size);
  }
  fillTo(data.size);
  return areas;
}

function mapBar(areas) {
  const total = areas.reduce((sum, area) => sum + area.size, 0);
  const boxes = areas.map((area) => {
    const box = element("div", {
      onclick: () => { chooseByte(area.offset); scrollToView("hex"); },
      onmousemove: (event) => showTip(event, `${area.name}: ${sizeText(area.size)} at ${hex(area.offset)}`),
      onmouseleave: (event) => showTip(event),
    }, area.size > total / 14 && area.purpose !== "padding" ? area.name : "");
    box.style.flexGrow = (1000 * area.size) / total;
    box.style.background = `var(--${area.purpose})`;
    return box;
  });
  return element("div", { className: "bar" }, boxes);
}

function drawMap() {
  const areas = mapAreas();
  byId("map-bars").append(mapBar(areas));
  const bulk = ["constants", "wrapper"].filter((purpose) => data.purposes[purpose] > data.size / 3);
  if (bulk.length) {
    const rest = areas.filter((area) => !bulk.includes(area.purpose));
    byId("map-bars").append(element("div", { className: "hint" }, `Without the ${bulk.join(" and ")}:`), mapBar(rest));
  }
  byId("map-legend").append(...Object.entries(data.purposes).map(([name, size]) => swatch(name, `${name} ${sizeText(size)}`)));
}

/** What a byte is, in a few words. */
function byteLabel(offset) {
  const record = recordAt(offset);
  if (!record) return [itemAt(runs, offset).kind, sectionAt(offset)?.name].filter(Boolean).join(" in ");
  const fields = record.layout.fields.filter((field) => fieldHolds(record, field, offset));
  return `${record.layout.name}: ${fields.map((field) => field.name).join(", ")}`;
}

/** The things that start within a row. */
function rowNotes(start, end) {
  const notes = [];
  for (let offset = start; offset < end; offset++) {
    const record = recordAt(offset);
    const run = itemAt(runs, offset);
    if (sectionAt(offset)?.offset === offset) notes.push(`[${sectionAt(offset).name}]`);
    if (record?.start === offset) notes.push(record.layout.name + (record.owner ? ` (${record.owner})` : ""));
    else if (!record && (run.offset === offset || offset === hexStart)) notes.push(run.kind);
  }
  return notes.join(", ");
}

function hexRow(start, near) {
  const end = Math.min(start + HEX_COLUMNS, data.size);
  const cells = [];
  let text = "";
  for (let offset = start; offset < end; offset++) {
    const value = byteAt(offset);
    const record = recordAt(offset);
    const starts = record ? new Set(record.layout.fields.map((field) => field.offset).filter((at) => at <= offset - record.start)) : undefined;
    const inChosen = near && record?.start === near.start;
    const mark = offset === chosen.offset ? "chosen" : starts?.size % 2 ? (inChosen ? "near" : "odd") : "";
    const cell = element("span", { className: mark }, value === undefined ? ".." : value.toString(16).padStart(2, "0"));
    cell.dataset.at = offset;
    cells.push(cell);
    text += value >= 0x20 && value < 0x7f ? String.fromCharCode(value) : ".";
  }
  const address = element("span", { className: "comment" }, `${start.toString(16).padStart(8, "0")} `);
  return element("div", {}, address, cells, ` ${text}  `, element("span", { className: "comment" }, rowNotes(start, end)));
}

function drawHex(start) {
  hexStart = clamp(start - (start % HEX_COLUMNS), 0, data.size - 1 - ((data.size - 1) % HEX_COLUMNS));
  const starts = Array.from({ length: HEX_ROWS }, (_, row) => hexStart + row * HEX_COLUMNS).filter((at) => at < data.size);
  const rows = starts.map((at) => hexRow(at, recordAt(chosen.offset)));
  if (starts.some((at) => byteAt(at) === undefined)) {
    rows.push(element("div", { className: "comment" }, "The page holds only the start of large constants; `blobkit extract` writes them whole."));
  }
  byId("hex-rows").replaceChildren(...rows);
}

function showHex(offset) {
  chosen.offset = offset;
  const isShown = offset >= hexStart && offset < hexStart + (HEX_ROWS - 1) * HEX_COLUMNS;
  drawHex(isShown ? hexStart : offset - 2 * HEX_COLUMNS);
  byId("hex-offset").value = hex(offset);
  byId("hex-section").value = sectionAt(offset)?.offset ?? "";
}

function setUpHex() {
  const offsetOf = (event) => (event.target.dataset.at === undefined ? undefined : Number(event.target.dataset.at));
  Object.assign(byId("hex-rows"), {
    onclick: (event) => offsetOf(event) !== undefined && chooseByte(offsetOf(event)),
    onmousemove: (event) => showTip(event, offsetOf(event) !== undefined && byteLabel(offsetOf(event))),
    onmouseleave: (event) => showTip(event),
  });
  byId("hex-back").onclick = () => drawHex(hexStart - HEX_ROWS * HEX_COLUMNS);
  byId("hex-on").onclick = () => drawHex(hexStart + HEX_ROWS * HEX_COLUMNS);
  byId("hex-section").append(...sections.map((section) => element("option", { value: section.offset }, section.name)));
  byId("hex-section").onchange = byId("hex-offset").onchange = ({ target }) => {
    const offset = Number(target.value);
    if (Number.isInteger(offset)) chooseByte(clamp(offset, 0, data.size - 1));
  };
  showHex(0);
}

function markLine(line) {
  byId("listing").querySelector(".chosen")?.classList.remove("chosen");
  if (!line) return;
  line.classList.add("chosen");
  byId("listing").scrollTop = line.offsetTop - 90;
}

function listingLine(text, kernel, labels) {
  const [, code, place, rest] = /^(.*?)(?:\s+; ([0-9a-f]{4,})\b(.*))?$/s.exec(text);
  const isDefinition = !code.startsWith(" ") && !code.startsWith(".entry");
  const words = code.split(/([.\w]+)/).map((word) => (!isDefinition && labels.has(word) ? link(word, () => markLine(labels.get(word))) : word));
  const inner = place && parseInt(place, 16);
  const address = place ? offsetLink(place, kernel.offset + inner) : "    ";
  const line = element("div", {}, address, " ", words, rest ? element("span", { className: "comment" }, `  ;${rest}`) : "");
  if (place) line.dataset.inner = inner;
  return line;
}

/** List a kernel, and mark the instruction that holds its byte `inner`. */
function showKernel(index, inner) {
  const kernel = data.kernels[index];
  byId("kernel").value = index;
  if (shownKernel !== kernel) {
    shownKernel = kernel;
    const texts = kernel.listing.split("\n");
    const labelOf = (text) => /^(?:\.function (\S+)|(\S+):)$/.exec(text)?.slice(1).find(Boolean);
    const labels = new Map(texts.map(labelOf).filter(Boolean).map((label) => [label]));
    const lines = texts.map((text) => listingLine(text, kernel, labels));
    texts.forEach((text, k) => labelOf(text) && labels.set(labelOf(text), lines[k]));
    byId("listing").replaceChildren(element("div", {}, lines));
    byId("listing").scrollTop = 0;
    const first = tasks.find((task) => task.kernel === index);
    byId("kernel-users").replaceChildren("first used by ", taskLink(first));
  }
  if (inner !== undefined) markLine([...byId("listing").querySelectorAll("[data-inner]")].findLast((line) => line.dataset.inner <= inner));
}

/** A listing has thousands of lines, so it is built only once it is in view. */
function offerKernel(index) {
  byId("kernel").value = index;
  if (codeIsInView) showKernel(index);
}

function setUpCode() {
  if (!data.kernels.length) {
    byId("code").replaceChildren(element("h2", {}, "Code"), element("p", { className: "hint" }, "No SHAVE kernel."));
    return;
  }
  const title = (kernel) => `${kernel.name} (${grouped(kernel.size)} bytes, group ${kernel.groups.join(", ")})`;
  byId("kernel").append(...data.kernels.map((kernel, index) => element("option", { value: index }, title(kernel))));
  byId("kernel").onchange = ({ target }) => showKernel(Number(target.value));
  const watcher = new IntersectionObserver((entries) => {
    codeIsInView = entries.at(-1).isIntersecting;
    offerKernel(Number(byId("kernel").value));
  });
  watcher.observe(byId("code"));
}
