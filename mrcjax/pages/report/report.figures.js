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

function drawnRanking(rows, metric, how) {
  const sizes = rows.map((row) => cellOf(row.id).n);
  const size = rows.length ? ` n = ${[...new Set([Math.min(...sizes), Math.max(...sizes)])].join(" to ")} questions.` : "";
  const lines = rows.map((row) => {
    const text = `${number(row.delta, metric.digits, true)} (${interval(row, metric)})`;
    return { label: row.condition, value: row.delta, low: row.low, high: row.high, text, isFilled: row.marked };
  });
  const plot = intervalPlot(lines, `change in ${metric.label}, in ${metric.unit}`);
  return stacked([paragraph(how + size, plot.width, 12, { fill: SOFT }), plot], 6);
}
