// The summary, and the start of everything else.

function summaryCell(heading, value) {
  if (heading === "Group") return link(value, () => { chooseTask(tasks.find((task) => task.group === value)); scrollToView("schedule"); });
  if (Array.isArray(value)) return `[${value.join(", ")}]`;
  return typeof value === "number" ? grouped(value) : value;
}

function drawSummary() {
  document.title = `${printable(data.name)} - blobkit`;
  byId("name").textContent = printable(data.name);
  byId("headline").textContent = printable(data.headline);
  byId("facts").append(...definitions(data.facts));
  for (const [headings, rows] of data.tables) {
    const head = element("tr", {}, headings.map((heading) => element("th", {}, heading)));
    const body = rows.map((row) => element("tr", {}, row.map((value, k) => element("td", {}, summaryCell(headings[k], value)))));
    byId("tables").append(element("div", {}, element("table", {}, head, body)));
  }
}

drawSummary();
drawMap();
setUpHex();
setUpCode();
setUpSchedule();
setUpTime();
setUpErrors();
