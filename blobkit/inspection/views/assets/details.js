// The side panel, and what is chosen.

const chosen = { task: undefined, barrier: undefined, offset: 0 };

function showDetails(...nodes) {
  byId("details").replaceChildren(...nodes.flat());
  byId("details").scrollTop = 0;
}

const scrollToView = (id) => byId(id).scrollIntoView({ block: "nearest" });
const offsetLink = (text, offset) => link(text, () => { chooseByte(offset); scrollToView("hex"); });
const taskLink = (task) => link(task.name, () => { chooseTask(task); scrollToView("schedule"); });
const barrierLinks = (indices) =>
  indices.length ? joined(indices.map((index) => link(`barrier ${index}`, () => chooseBarrier(barriers[index])))) : "nothing";

function recordTable(record, offset) {
  const rows = record.layout.fields.map((field) => {
    const marks = [field.unknown && "unknown", offset !== undefined && fieldHolds(record, field, offset) && "chosen"];
    return element(
      "tr",
      { className: marks.filter(Boolean).join(" "), title: field.unknown ? "Nothing public says what this holds" : "" },
      element("td", {}, offsetLink(`+${field.offset.toString(16).padStart(2, "0")}`, record.start + field.offset + (field.shift >> 3))),
      element("td", {}, field.name + (field.unknown ? " ?" : "")),
      element("td", {}, fieldValue(record, field)),
    );
  });
  return [
    element("h3", {}, `${record.layout.name} at ${hex(record.start)}`),
    element("p", { className: "hint" }, "As stored, before relocation."),
    element("table", { className: "fields" }, rows),
  ];
}

function chooseTask(task) {
  Object.assign(chosen, { task, barrier: undefined });
  const pairs = [["queue", `${data.queues[task.queue]}, step ${task.step}`], ...task.facts];
  pairs.push(...timeFacts(task));
  if (task.group !== null) pairs.push(["group", task.group]);
  if (task.kernel !== null) {
    offerKernel(task.kernel);
    pairs.push(["kernel", link(data.kernels[task.kernel].name, () => { showKernel(task.kernel); scrollToView("code"); })]);
  }
  pairs.push(["waits for", barrierLinks(task.waits)], ["posts", barrierLinks(task.posts)]);
  pairs.push(["in the file", joined(task.links.map(([name, offset]) => offsetLink(name, offset)))]);
  const start = task.links[0][1];
  const record = recordAt(start);
  showDetails(element("h3", {}, task.name), element("dl", {}, definitions(pairs)), record ? recordTable(record) : []);
  showHex(start);
  revealStep(task.step);
  revealTime(task);
}

function chooseBarrier(barrier) {
  Object.assign(chosen, { task: undefined, barrier });
  const users = (side) => joined(tasks.filter((task) => task[side].includes(barrier.index)).map(taskLink));
  const pairs = [
    ["physical id", barrier.id],
    ["opens at step", barrier.step],
    [`${barrier.producers} producers`, users("posts")],
    [`${barrier.consumers} consumers`, users("waits")],
  ];
  showDetails(element("h3", {}, `barrier ${barrier.index}`), element("dl", {}, definitions(pairs)));
  revealStep(barrier.step);
}

function chooseByte(offset) {
  const section = sectionAt(offset);
  const record = recordAt(offset);
  const value = byteAt(offset);
  const pairs = [["value", value === undefined ? "not in this page" : hex(value)], ["kind", itemAt(runs, offset).kind]];
  if (section) pairs.push(["section", `${section.name} +${hex(offset - section.offset)} (${sizeText(section.size)})`]);
  if (record?.owner) {
    const task = taskByRecord.get(record.start);
    pairs.push(["belongs to", task ? taskLink(task) : record.owner]);
  }
  const index = data.kernels.findIndex((kernel) => kernel.offset <= offset && offset < kernel.offset + kernel.size);
  if (index >= 0) {
    const inner = offset - data.kernels[index].offset;
    const open = () => { showKernel(index, inner); scrollToView("code"); };
    pairs.push(["kernel", link(`${data.kernels[index].name} +${hex(inner)}`, open)]);
  }
  showDetails(element("h3", {}, `byte ${hex(offset)}`), element("dl", {}, definitions(pairs)), record ? recordTable(record, offset) : []);
  showHex(offset);
}
