// The error of each layer, as `debug` reported it, on a logarithmic scale.

const PLOT_HEIGHT = 220;
const PLOT_MARGIN = 14;
const LOWEST_DECADE = -8; // anything smaller, zero too, lies on the bottom line
const layerErrors = named(data.errors?.layers ?? [], "node op error own");
const finiteErrors = layerErrors.flatMap((layer) => [layer.error, layer.own]).filter((error) => Number.isFinite(error) && error > 0);
const decades = {
  low: clamp(Math.floor(Math.log10(finiteErrors.reduce((a, b) => Math.min(a, b), 1e-3))) - 1, LOWEST_DECADE, 0),
  high: Math.ceil(Math.log10(finiteErrors.reduce((a, b) => Math.max(a, b), 1))) + 1, // the top line is for infinity
};

const layerWidth = () => (byId("error-plot").clientWidth - GUTTER) / layerErrors.length;
const layerX = (index) => GUTTER + (index + 0.5) * layerWidth();
const decadeY = (decade) => PLOT_MARGIN + ((decades.high - decade) / (decades.high - decades.low)) * (PLOT_HEIGHT - 2 * PLOT_MARGIN);
const errorY = (error) => decadeY(error === "inf" ? decades.high : Math.max(Math.log10(error), decades.low));
const errorText = (error) => (error === null ? "not read" : error === "inf" ? "not finite" : error.toPrecision(3));

function drawErrors() {
  const { pen, colours, width } = surface("error-plot", PLOT_HEIGHT);
  const step = Math.ceil((decades.high - decades.low) / 12);
  for (let decade = decades.high; decade >= decades.low; decade -= step) {
    pen.fillStyle = colours.line;
    pen.fillRect(GUTTER, decadeY(decade), width, 1);
    pen.fillStyle = colours.faint;
    const label = decade === decades.high ? "not finite" : `1e${decade}${decade === decades.low ? " or less" : ""}`;
    pen.fillText(label, 0, decadeY(decade));
  }
  const wrong = layerErrors.find((layer) => layer.node === data.errors.wrong?.node);
  if (wrong) {
    pen.fillStyle = colours.wrong;
    pen.fillRect(layerX(wrong.index) - 1, 0, 2, PLOT_HEIGHT);
  }
  const read = (key) => layerErrors.filter((layer) => layer[key] !== null);
  pen.beginPath();
  for (const layer of read("error")) pen.lineTo(layerX(layer.index), errorY(layer.error));
  Object.assign(pen, { strokeStyle: colours.DMA, lineWidth: 1.5 });
  pen.stroke();
  for (const [key, colour, radius] of [["error", colours.DMA, 4], ["own", colours.DPU, 2.5]]) {
    pen.fillStyle = colour;
    for (const layer of read(key)) {
      pen.beginPath();
      pen.arc(layerX(layer.index), errorY(layer[key]), layerWidth() > 8 ? radius : radius / 2, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

const layerAt = ({ offsetX }) => layerErrors[Math.floor((offsetX - GUTTER) / layerWidth())];

function chooseLayer(layer) {
  const pairs = [["operation", layer.op], ["error", errorText(layer.error)], ["own error", errorText(layer.own)]];
  if (layer.node === data.errors.wrong?.node) pairs.push(["first wrong layer", data.errors.wrong.cause]);
  const timed = data.time?.nodes.findIndex((row) => row.node === layer.node) ?? -1;
  if (timed >= 0) pairs.push(["tasks", link("in time", () => { chooseNode(timed); scrollToView("time"); })]);
  showDetails(element("h3", {}, layer.node), element("dl", {}, definitions(pairs)));
}

function setUpErrors() {
  if (!layerErrors.length) {
    byId("errors").remove();
    byId("errors-link").remove();
    return;
  }
  const { wrong, chip, backend } = data.errors;
  const verdict = wrong ? `The first wrong layer is ${wrong.node}: ${wrong.cause}.` : "No layer was found wrong.";
  byId("errors-verdict").textContent = printable(`${verdict} Ran on: ${backend}, NPU${chip}.`);
  byId("errors-legend").append(swatch("DMA", "error"), swatch("DPU", "own error"), ...(wrong ? [swatch("wrong", "first wrong layer")] : []));
  Object.assign(byId("error-plot"), {
    onclick: (event) => layerAt(event) && chooseLayer(layerAt(event)),
    onmouseleave: (event) => showTip(event),
    onmousemove: (event) => {
      const layer = layerAt(event);
      showTip(event, layer && `${layer.node}: error ${errorText(layer.error)}, own ${errorText(layer.own)}`);
    },
  });
  addEventListener("resize", drawErrors);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawErrors);
  drawErrors();
}
