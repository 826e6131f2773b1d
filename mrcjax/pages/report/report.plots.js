// Line and scatter plots, drawn to the width at hand in the chosen metric. Follows report.js.

// A point is its place across, that place's interval, and its cell.
function pointsOf(series) {
  const points = series.points.map(([x, left, right, id]) => ({ x, left, right, id, ...cellOf(id).figures[chosenMetric] }));
  return points.filter((point) => point.delta !== null);
}

function frame(chart, xRange, yRange, box, x, y) {
  const metric = data.metrics[chosenMetric];
  const [tick, axis] = [{ size: 11.5, anchor: "middle", fill: SOFT }, { size: 11.5, anchor: "middle", fill: SOFT, "font-style": "italic" }];
  const levels = ticksWithin(...yRange, 6).flatMap((level) => [
    shape("line", { stroke: level ? "#edf0f4" : SOFT, x1: box.left, x2: box.right, y1: y(level), y2: y(level) }),
    lettering(signedTick(level), box.left - 6, y(level), { ...tick, anchor: "end" }),
  ]);
  const places = ticksWithin(...xRange, (box.right - box.left) / 44, chart.joined ? 1 : 0).filter((place) => place >= 0);
  return [
    ...levels,
    ...places.map((place) => lettering(place, x(place), box.bottom + 12, tick)),
    lettering(chart.axis, (box.left + box.right) / 2, box.bottom + 31, axis),
    lettering(`change in ${metric.label}`, 7, (box.top + box.bottom) / 2, { ...axis, turned: true }),
  ];
}

// One path for all of a series' intervals keeps a grid's hundreds of points quick.
function marks(chart, series, x, y) {
  const points = pointsOf(series);
  const ends = (point) => [y(point.low ?? point.delta), y(point.high ?? point.delta)];
  const drawn = [];
  if (chart.joined) {
    const side = (end) => points.map((point) => `${x(point.x)},${ends(point)[end]}`);
    drawn.push(shape("polygon", { fill: series.colour, stroke: "none", opacity: 0.14, points: [...side(0), ...side(1).reverse()].join(" ") }));
    drawn.push(shape("polyline", { fill: "none", "stroke-width": 1.8, points: points.map((point) => `${x(point.x)},${y(point.delta)}`).join(" ") }));
  } else {
    const cross = (point) => `M${x(point.x)},${ends(point).join("V")}M${x(point.left ?? point.x)},${y(point.delta)}H${x(point.right ?? point.x)}`;
    drawn.push(shape("path", { opacity: 0.35, d: points.map(cross).join("") }));
  }
  const dots = points.map((point) =>
    shape("circle", { fill: point.marked ? series.colour : "#fff", "stroke-width": 1.3, cx: x(point.x), cy: y(point.delta), r: 3.4, "data-cell": point.id }));
  return [drawn, dots].map((nodes) => shape("g", { stroke: series.colour }, ...nodes));
}

// All of a plot's `charts` share the range of the change.
function chartNodes(chart, charts, width, height) {
  const pointsIn = ({ series }) => series.flatMap(pointsOf);
  const yRange = paddedRange([0, ...charts.flatMap(pointsIn).flatMap(({ delta, low, high }) => [delta, low, high])]);
  const xRange = paddedRange(pointsIn(chart).flatMap((point) => [point.x, point.left, point.right]));
  const box = { left: 54, top: 6, right: width - 8, bottom: height - 42 };
  const scale = ([low, high], from, to) => (value) => (from + ((to - from) * (value - low)) / (high - low)).toFixed(1) * 1;
  const [x, y] = [scale(xRange, box.left, box.right), scale(yRange, box.bottom, box.top)];
  const layers = chart.series.map((series) => marks(chart, series, x, y));
  return [...frame(chart, xRange, yRange, box, x, y), ...layers.map(([lines]) => lines), ...layers.map(([, dots]) => dots)];
}

function drawPlot(figure) {
  const charts = data.plots[figure.dataset.plot];
  figure.querySelectorAll("svg").forEach((svg, at) => {
    const remark = svg.parentNode.querySelector(".remark");
    if (remark) remark.textContent = charts[at].remarks[data.metrics[chosenMetric].name] ?? "This run has no such figures.";
    if (svg.clientWidth < 100) return;
    const [stop, hadFocus] = [svg.querySelector("[tabindex]")?.dataset.cell, svg.contains(document.activeElement)];
    svg.replaceChildren(...chartNodes(charts[at], charts, svg.clientWidth, svg.clientHeight));
    const point = svg.querySelector(`[data-cell="${stop}"]`) ?? svg.querySelector("[data-cell]");
    point?.setAttribute("tabindex", 0);
    if (hadFocus) point?.focus({ preventScroll: true });
  });
}

const plotSizes = new ResizeObserver((entries) => entries.forEach(({ target }) => drawPlot(target)));
for (const figure of document.querySelectorAll("[data-plot]")) {
  plotSizes.observe(figure);
  document.addEventListener("metricchange", () => drawPlot(figure));
}
