// The ranking of conditions: sorted, filtered, and linked to the maps. Follows report.js.

if (document.getElementById("ranking")) {
  const FIRST_ROWS = 10;
  const section = document.getElementById("ranking");
  const [groupChoice, search, places, onlyClear, more, body, menu] =
    ["#ranked-group", "#search", "#places", "#only-clear", ".show-all", "tbody", ".save"].map((each) => section.querySelector(each));
  const headings = [...section.querySelectorAll("th[data-sort]")];
  const collator = new Intl.Collator("en", { numeric: true });
  const sorting = () => [view.sort.replace("-", "") || "delta", view.sort.startsWith("-") ? -1 : 1];

  const chosenGroup = () => data.groups[groupChoice.value];
  // A group may lack the metric, or have only one kind of question.
  const rankedMetric = () => placeOf([data.metrics[chosenMetric].name, view.metric, chosenGroup().lead].find((name) => Object.hasOwn(chosenGroup().labels, name)));

  function chosenRows() {
    const [sortedBy, direction] = sorting();
    const terms = search.value.toLowerCase().replace(/\s+/g, " ").match(/(layer|head) \d+|[^\s,]+/g) ?? [];
    const rows = chosenGroup().ranked.map(([id, zone, layer, head], at) => {
      const cell = cellOf(id);
      return { at, id, zone, layer, head, condition: cell.condition, ...cell.figures[rankedMetric()] };
    });
    // "layer 1" should not find layer 10, nor "p2" p2q.
    const isNamed = ({ condition }) => terms.every((term) => ` ${condition.toLowerCase()} `.includes(/\d$/.test(term) ? ` ${term} ` : term));
    const isPlaced = ({ layer, head }) => ({ head: layer !== null && head !== null, layer: layer !== null && head === null })[places.value] ?? true;
    const compare = (one, other) => {
      const [a, b] = [one[sortedBy], other[sortedBy]];
      if (a === null || b === null) return (a === null) - (b === null);
      return direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
    };
    return rows.filter((row) => isNamed(row) && isPlaced(row) && (row.marked || !onlyClear.checked)).sort(compare);
  }

  function intervalBar({ delta, low, high }, limits) {
    const x = (value) => `${(4 + (92 * (value - limits[0])) / (limits[1] - limits[0] || 1)).toFixed(1)}%`;
    return shape("svg", { "aria-hidden": true },
      shape("line", { class: "zero", x1: x(0), x2: x(0), y1: 0, y2: "100%" }),
      shape("line", { x1: x(low ?? delta), x2: x(high ?? delta), y1: "50%", y2: "50%" }),
      shape("circle", { cx: x(delta), cy: "50%", r: 3.2 }));
  }

  function rowOf(row, limits) {
    const metric = data.metrics[rankedMetric()];
    const opens = { "data-cell": row.id, "data-of-metric": metric.name, tabindex: 0 };
    const link = element("button", { class: "link", "aria-label": `Show ${row.condition} on its map` }, "map");
    link.addEventListener("click", () => revealCell(row.id));
    return element("tr", { class: row.marked ? "clear" : "quiet" },
      element("th", { scope: "row", dir: "auto" }, element("span", {}, row.condition)),
      ...[row.layer, row.head].map((place) => element("td", { class: "spare" }, String(place ?? "–"))),
      element("td", { ...opens, class: row.marked ? "significant" : "" }, number(row.delta, metric.digits, true), " ",
        element("small", { class: "interval" }, interval(row, metric))),
      element("td", { class: "forest spare" }, row.delta === null ? "" : intervalBar(row, limits)),
      element("td", {}, row.p === null ? "–" : row.p < 0.001 ? "< 0.001" : row.p.toFixed(3)),
      element("td", {}, mappedNode(row.id) ? link : ""));
  }

  const shownOf = (rows) => (view.rows ? rows : rows.slice(0, FIRST_ROWS));

  // A saved ranking says whose it is, and how its rows were chosen.
  function describeChoice() {
    const [sortedBy, direction] = sorting();
    const filters = [view.search && `matching “${view.search}”`, view.places && places.selectedOptions[0].text, view.clear && "only significant"];
    const order = `sorted by ${sortedBy === "delta" ? "change" : sortedBy}, ${direction > 0 ? "lowest" : "highest"} first`;
    return `Of ${chosenGroup().title}: ${[...filters.filter(Boolean), order].join(", ")}.`;
  }

  function drawRanking() {
    groupChoice.value = view.run || groupChoice.options[0].value;
    if (search.value !== view.search) search.value = view.search;
    [places.value, onlyClear.checked] = [view.places, Boolean(view.clear)];
    const [rows, [sortedBy, direction], showsAll] = [chosenRows(), sorting(), Boolean(view.rows)];
    const shown = shownOf(rows);
    const ends = [0, ...shown.flatMap(({ delta, low, high }) => [delta, low, high])];
    body.replaceChildren(...shown.map((row) => rowOf(row, [Math.min(...ends), Math.max(...ends)])));
    if (!rows.length) body.append(element("tr", {}, element("td", { colspan: 7 }, "No condition fits these choices.")));
    for (const each of headings) {
      each.setAttribute("aria-sort", each.dataset.sort !== sortedBy ? "none" : direction > 0 ? "ascending" : "descending");
    }
    section.querySelector('[data-sort="delta"] button').textContent = `change in ${ownMetric(chosenGroup(), rankedMetric()).label}`;
    Object.assign(more, { hidden: rows.length <= FIRST_ROWS, textContent: showsAll ? "show fewer" : `show all ${rows.length.toLocaleString("en")}` });
    menu.dataset.table = `ranking_${groupChoice.value}_${data.metrics[rankedMetric()].name}`;
  }

  for (const { dataset, firstChild } of headings) {
    firstChild.addEventListener("click", () => go({ sort: String(sorting()) === `${dataset.sort},1` ? `-${dataset.sort}` : dataset.sort }));
  }
  more.addEventListener("click", () => go({ rows: view.rows ? "" : "all" }));
  groupChoice.addEventListener("input", () => go({ run: groupChoice.value }));
  search.addEventListener("input", () => go({ search: search.value }, true));
  places.addEventListener("input", () => go({ places: places.value }));
  onlyClear.addEventListener("input", () => go({ clear: onlyClear.checked ? "only" : "" }));
  for (const change of ["metricchange", "rankingchange"]) document.addEventListener(change, drawRanking);
  chosenLines.ranking = () => ({ places: shownOf(chosenRows()).map(({ at }) => at), how: describeChoice() });
  drawers.ranked = () => drawnRanking(shownOf(chosenRows()), ownMetric(chosenGroup(), rankedMetric()), describeChoice());
}
