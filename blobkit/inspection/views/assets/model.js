"use strict";
// The blob's data, and helpers that every view shares.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const named = (rows, columns) => {
  const keys = columns.split(" ");
  return rows.map((row, index) => Object.fromEntries([["index", index], ...keys.map((key, k) => [key, row[k]])]));
};
const tasks = named(data.tasks, "name engine queue step waits posts facts links group kernel");
const barriers = named(data.barriers, "step id producers consumers");
const occupations = named(data.cmx, "tile offset size first last writer");
const runs = named(data.runs, "offset size kind layout");
const layouts = named(data.layouts, "name size fields");
for (const layout of layouts) layout.fields = named(layout.fields, "name offset size code shift width unknown");
const sections = data.sections.slice().sort((a, b) => a.offset - b.offset);
const chunks = data.bytes.map(([offset, text]) => ({ offset, bytes: atob(text) }));
const taskByRecord = new Map(tasks.flatMap((task) => task.links.filter(([name]) => name !== "source").map(([, at]) => [at, task])));

const hex = (number) => `0x${number.toString(16)}`;
const grouped = (number) => number.toLocaleString("en-US");
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

function sizeText(size) {
  const power = clamp(Math.floor(Math.log10(size || 1) / 3), 0, 3);
  return power ? `${(size / 1000 ** power).toFixed(1)} ${["kB", "MB", "GB"][power - 1]}` : `${size} bytes`;
}

/** Control and direction characters spelled out, so that a name cannot disguise itself. */
const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\x${c.codePointAt(0).toString(16).padStart(2, "0")}`);

/** Strings become text nodes: nothing from the blob is ever parsed as markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) node.append(child instanceof Node ? child : printable(String(child ?? "")));
  return node;
}

function link(text, action) {
  return element("a", { href: "#", onclick: (event) => { event.preventDefault(); action(); } }, text);
}

const joined = (nodes) => nodes.flatMap((node, index) => (index ? [", ", node] : [node]));
const definitions = (pairs) => pairs.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);

function swatch(colour, text) {
  const mark = element("i");
  mark.style.background = `var(--${colour})`;
  return element("span", {}, mark, text);
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = printable(text);
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

/** The last of the sorted `items` that starts at or before `offset`. */
function itemAt(items, offset) {
  let low = 0;
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (items[middle].offset <= offset) low = middle + 1;
    else high = middle;
  }
  return items[low - 1];
}

/** Undefined for a byte that the page leaves out. */
function byteAt(offset) {
  const chunk = itemAt(chunks, offset);
  return chunk && offset - chunk.offset < chunk.bytes.length ? chunk.bytes.charCodeAt(offset - chunk.offset) : undefined;
}

function sectionAt(offset) {
  const section = itemAt(sections, offset);
  return section && offset < section.offset + section.size ? section : undefined;
}

function recordAt(offset) {
  const run = itemAt(runs, offset);
  if (run.layout === null) return undefined;
  const layout = layouts[run.layout];
  const start = offset - ((offset - run.offset) % layout.size);
  return { start, layout, owner: data.owners[start] };
}

function fieldHolds(record, field, offset) {
  const first = 8 * (record.start + field.offset) + field.shift;
  return first < 8 * offset + 8 && 8 * offset < first + (field.width || 8 * field.size);
}

const CODE_BYTES = { b: 1, h: 2, i: 4, l: 4, f: 4, q: 8 }; // as Python's struct module names them

function fieldValue(record, field) {
  const bytes = Array.from({ length: field.size }, (_, k) => byteAt(record.start + field.offset + k));
  if (bytes.includes(undefined)) return "not in this page";
  if (field.code === "s") {
    if (field.name.includes("name")) {
      return new TextDecoder().decode(Uint8Array.from(bytes)).split("\0").filter(Boolean).join(", ");
    }
    return bytes.some(Boolean) ? bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ") : "0";
  }
  const step = CODE_BYTES[field.code.toLowerCase()];
  const values = [];
  for (let at = 0; at < bytes.length; at += step) values.push(numberText(bytes.slice(at, at + step), field));
  return values.join(" ");
}

function numberText(bytes, field) {
  if (field.code === "f") return String(+new DataView(Uint8Array.from(bytes).buffer).getFloat32(0, true).toPrecision(7));
  let value = bytes.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  if (field.width) value = BigInt.asUintN(field.width, value >> BigInt(field.shift));
  else if (field.code === field.code.toLowerCase()) value = BigInt.asIntN(8 * bytes.length, value);
  return value > 0xffffn || (value > 9n && field.name.includes("mask")) ? hex(value) : String(value);
}
