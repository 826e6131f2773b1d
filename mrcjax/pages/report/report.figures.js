// The heat maps, plots and ranking as they are saved. Follows report.js and report.plots.js.

const SHEET_WIDTH = 1100;

function drawnPanel(panel, limit, figure) {
  const [metric, table] = [data.metrics[chosenMetric], panel.querySelector("table")];
  const [[, acrossName], [downName, ...across]] = [...table.tHead.rows].map((row) => [...row.cells].map((each) => each.textContent));
  const rows = [...table.tBodies[0].rows];
  const cellAt = (row, column) => {
    const id = rows[row].cells[column + 1].dataset.cell;
    return id && lookOf(id, limit, metric);
  };
  const wide = Math.max(36, Math.min(widest(across) + 8, 96));
  const body = cellGrid(rows.length, across.length, [wide, 26], cellAt);
  const drawn = labelled(body, rows.map((row) => row.cells[0].textContent), across, [downName, acrossName]);
  const key = view.scale ? keyOf(limit, metric, panel, figure) : null;
  return titled(panel.querySelector("h3")?.textContent ?? "", stacked([drawn, key && colourKey(...key)], 10));
}

for (const figure of document.querySelectorAll("[data-map]")) {
  drawers[figure.id] = () => {
    const panels = [...figure.querySelectorAll(".panel")].map((panel, at) => drawnPanel(panel, limitOf(figure, at), figure));
    const key = view.scale ? null : colourKey(...keyOf(limitOf(figure), data.metrics[chosenMetric], figure, figure));
    return stacked([flowed(panels, SHEET_WIDTH), key]);
  };
}

for (const figure of document.querySelectorAll("[data-plot]")) {
  drawers[figure.id] = () => {
    const charts = data.plots[figure.dataset.plot];
    const drawn = charts.map((chart) => {
      const remark = paragraph(chart.remarks[data.metrics[chosenMetric].name] ?? "", 480, 11, { fill: SOFT });
      return titled(chart.title, stacked([remark, { nodes: chartNodes(chart, charts, 480, 320), width: 480, height: 320 }], 4));
    });
    const series = new Map(charts.flatMap((chart) => chart.series.map(({ name, colour }) => [name, colour])));
    return stacked([flowed(drawn, SHEET_WIDTH), seriesKey([...series], 480)]);
  };
}

// Each row has a `condition`, and its change with the interval.
function drawnRanking(rows, metric, how) {
  const [high, length, left] = [22, 260, widest(rows.map((row) => row.condition)) + 16];
  const limits = paddedRange([0, ...rows.flatMap(({ delta, low, high }) => [delta, low, high])]);
  const x = (value) => left + (length * (value - limits[0])) / (limits[1] - limits[0]);
  const [bottom, texts] = [rows.length * high, rows.map((row) => `${number(row.delta, metric.digits, true)} (${interval(row, metric)})`)];
  const nodes = rows.flatMap((row, at) => {
    const [y, stroke] = [(at + 0.5) * high, row.marked ? "#17599c" : SOFT];
    const words = [lettering(row.condition, 0, y), lettering(texts[at], left + length + 14, y, { "font-weight": row.marked ? 700 : 400 })];
    if (row.delta === null) return words;
    const bar = shape("line", { x1: x(row.low ?? row.delta), x2: x(row.high ?? row.delta), y1: y, y2: y, stroke, "stroke-width": 1.5 });
    return [...words, bar, shape("circle", { cx: x(row.delta), cy: y, r: 3.4, stroke, fill: row.marked ? stroke : "#fff" })];
  });
  const axis = [
    shape("path", { d: `M${x(0)} 0V${bottom}M${left} ${bottom}h${length}`, stroke: "#98a1af" }),
    ...ticksWithin(...limits, 5).map((tick) => lettering(signedTick(tick), x(tick), bottom + 11, { size: 11, anchor: "middle", fill: SOFT })),
    lettering(`change in ${metric.label}, in ${metric.unit}`, left + length / 2, bottom + 28, { anchor: "middle", fill: SOFT, "font-style": "italic" }),
  ];
  const width = left + length + 14 + widest(texts);
  return stacked([paragraph(how, width, 12, { fill: SOFT }), { nodes: [...axis, ...nodes], width, height: bottom + 36 }], 6);
}
