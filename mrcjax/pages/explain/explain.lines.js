// Lines from token to token, for a choice of layer, heads and word.
{
  const [ROW, MOST_LINES, LISTED] = [19, 1500, 8];
  const [canvas, toggles, wordChoice] = [find("#lines canvas"), togglesOf("tokens"), find("#word")];
  const [layerButtons, headButtons] = [findAll("#layer button"), findAll("#heads button")];
  const columns = { from: find("#from"), to: find("#to") };
  const PALETTE = [
    "#1c64b4", "#e07314", "#2b8a3e", "#d12b2b", "#7048e8", "#8c5a3c", "#d9559f", "#495057",
    "#9a9400", "#0c9aab", "#172a6b", "#7d1048", "#6aa3e0", "#0b5345", "#c49a6c", "#ae3ec9",
  ];
  const headColour = (head) => PALETTE[head % PALETTE.length];
  // A focus is a side and a word's first token. One that is pointed at goes before one that is held.
  const chosen = { layer: Math.floor(data.opening / data.heads), heads: new Set([data.opening % data.heads]), held: null, pointed: null };
  const headAt = (layer, head) => layer * data.heads + head;
  const focus = () => chosen.pointed ?? chosen.held;
  const inFocus = (side, at) => focus()?.side === side && tokens[at].first === focus().word;
  const isTarget = (side, at) => side === "to" && tokens[at].first === selection.target;
  let [shown, lines, follow] = [[], [], false];

  function eachCell(maps, visit) {
    const within = (side) => shown.filter((at) => focus()?.side !== side || inFocus(side, at));
    const [rows, targets] = [within("from"), within("to")];
    for (const [head, codes] of maps) {
      for (const from of rows) {
        for (let at = 0; at < targets.length; at++) {
          const code = codes[from * tokens.length + targets[at]];
          if (code) visit(code, head, from, targets[at]);
        }
      }
    }
  }

  // Counting the codes first finds the weakest that is drawn, without sorting millions of cells.
  function strongestLines(maps) {
    const counts = new Uint32Array(256);
    eachCell(maps, (code) => counts[code]++);
    let [weakest, room] = [255, MOST_LINES];
    while (weakest > 1 && counts[weakest] < room) room -= counts[weakest--];
    const found = [];
    eachCell(maps, (code, head, from, to) => {
      if (code > weakest || (code === weakest && room-- > 0)) found.push({ weight: weightOf(code), head, from, to });
    });
    return { found: found.sort((a, b) => b.weight - a.weight), total: counts.reduce((a, b) => a + b) };
  }

  const update = latestOnly(find("#lines"), async (overtaken) => {
    showChoice();
    const maps = await Promise.all([...chosen.heads].map(async (head) => [head, await codesOf(headAt(chosen.layer, head))]));
    if (overtaken()) return;
    const { found, total } = strongestLines(maps);
    lines = found;
    if (follow) reveal();
    follow = false;
    showNote(total);
    showFocus();
    draw();
  });

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    const context = sharpContext(canvas, width, height);
    const places = [];
    shown.forEach((token, at) => (places[token] = (at + 0.5) * ROW));
    const [left, right] = [columns.from.scrollTop, columns.to.scrollTop];
    for (const { weight, head, from, to } of lines.toReversed()) {
      const [start, end, strength] = [places[from] - left, places[to] - right, weight / lines[0].weight];
      if (Math.max(start, end) < 0 || Math.min(start, end) > height) continue;
      Object.assign(context, { strokeStyle: headColour(head), globalAlpha: 0.9 * strength, lineWidth: 1.2 + 1.3 * strength });
      context.beginPath();
      context.moveTo(0, start);
      context.lineTo(width, end);
      context.stroke();
    }
  }

  // Scrolls both ends of the selected link into view, or else those of the strongest line.
  function reveal() {
    const line = lines.find(({ to }) => tokens[to].first === selection.target) ?? lines[0];
    for (const [side, column] of line ? Object.entries(columns) : []) {
      const place = shown.indexOf(line[side]) * ROW;
      const isVisible = place >= column.scrollTop && place + ROW <= column.scrollTop + column.clientHeight;
      if (!isVisible) column.scrollTop = place - column.clientHeight / 2;
    }
  }

  function showNote(total) {
    const cut = total > lines.length ? `The strongest ${lines.length.toLocaleString("en")} of ${total.toLocaleString("en")} lines are drawn. ` : "";
    const scrolls = columns.from.scrollHeight > columns.from.clientHeight ? " Each side scrolls on its own." : "";
    find("#lines-note").textContent = lines.length ? `${cut}Opacity follows the weight, up to ${weightText(lines[0].weight)}.${scrolls}` : "No attention to draw.";
  }

  function showFocus() {
    const name = (at) => element("td", {}, written(tokens[at].text, inQuestion(tokens[at])));
    const rows = lines.slice(0, LISTED).map(({ weight, head, from, to }) => {
      const dot = element("span", { className: "dot" });
      dot.style.background = headColour(head);
      return element("tr", {}, name(from), name(to), element("td", { className: "share" }, dot, `${head}`), element("td", {}, weightText(weight)));
    });
    const headings = element("tr", {}, ...["from", "to", "head", "weight"].map((text) => element("th", {}, text)));
    const table = element("table", { className: "numbers texts" }, element("thead", {}, headings), element("tbody", {}, ...rows));
    find("#focus").replaceChildren(...(rows.length ? [element("h3", {}, "Strongest lines"), table] : []));
  }

  function showChoice() {
    press(layerButtons, (_, layer) => layer === chosen.layer);
    press(headButtons, (_, head) => chosen.heads.has(head));
    find("#lines-title").textContent = `Layer ${chosen.layer}, ${chosen.heads.size === 1 ? "head" : "heads"} ${[...chosen.heads].sort((a, b) => a - b).join(", ") || "none"}`;
    wordChoice.value = chosen.held?.word ?? "";
    for (const [side, column] of Object.entries(columns)) {
      shown.forEach((token, at) => column.children[at].classList.toggle("focused", inFocus(side, token) || isTarget(side, token)));
    }
  }

  function tokenRow(at) {
    const token = tokens[at];
    const kinds = { question: inQuestion(token), special: !inText(token), answer: token.answer, part: token.first !== at };
    const row = element("div", { className: Object.keys(kinds).filter((kind) => kinds[kind]).join(" ") }, written(token.text, inQuestion(token)));
    row.dataset.word = token.first;
    return row;
  }

  // A word that occurs again is told apart by the one before it.
  function optionFor(at, words) {
    const [{ word }, before] = [tokens[at], tokens[words[words.indexOf(at) - 1]]];
    return before && words.some((other) => other !== at && tokens[other].word === word) ? `${word} (after “${before.word}”)` : word;
  }

  function listTokens() {
    [shown, lines] = [shownTokens(toggles), []];
    if (!shown.includes(chosen.held?.word)) chosen.held = null;
    find("#lines").style.setProperty("--count", shown.length);
    for (const column of Object.values(columns)) column.replaceChildren(...shown.map(tokenRow));
    const group = (label, belongs) => {
      const words = shown.filter((at) => tokens[at].first === at && belongs(tokens[at]));
      return words.length ? [element("optgroup", { label }, ...words.map((at) => new Option(optionFor(at, words), at)))] : [];
    };
    const texts = ["question", "passage", "choices", "response"].flatMap((name) => group(name, hasRole(name)));
    const others = [...group("template", inTemplate), ...group("special", (token) => isSpecial(token) && !inText(token))];
    wordChoice.replaceChildren(new Option("all words", ""), ...texts, ...others);
    update();
  }

  function choose(change) {
    Object.assign(chosen, change);
    follow ||= Boolean(change.held);
    update();
  }

  for (const [side, column] of Object.entries(columns)) {
    const under = ({ target }) => (target.closest("[data-word]") ? { side, word: Number(target.closest("[data-word]").dataset.word) } : null);
    column.addEventListener("mouseover", (event) => chosen.held || choose({ pointed: under(event) }));
    column.addEventListener("mouseleave", () => chosen.pointed && choose({ pointed: null }));
    column.addEventListener("click", (event) => {
      const clicked = under(event);
      const isHeld = chosen.held?.side === side && chosen.held.word === clicked?.word;
      if (clicked) select(isHeld ? { word: null } : clicked);
    });
    column.addEventListener("scroll", draw);
  }
  layerButtons.forEach((button, layer) => button.addEventListener("click", () => {
    select({ head: headAt(layer, selection.head % data.heads), keepsOthers: true });
  }));
  headButtons.forEach((button, head) => {
    button.style.setProperty("--head", headColour(head));
    button.addEventListener("click", () => {
      if (!chosen.heads.delete(head)) chosen.heads.add(head);
      // The other parts show one head: the last that was added.
      if (chosen.heads.size) select({ head: headAt(chosen.layer, [...chosen.heads].at(-1)), keepsOthers: true });
      else update();
    });
  });
  find("#all-heads").addEventListener("click", () => choose({ heads: new Set(range(data.heads)) }));
  find("#no-heads").addEventListener("click", () => choose({ heads: new Set() }));
  wordChoice.addEventListener("change", () => select({ word: wordChoice.value ? Number(wordChoice.value) : null }));
  for (const toggle of toggles) {
    toggle.addEventListener("change", () => {
      // Other tokens now lie where the columns were scrolled to.
      follow = true;
      listTokens();
    });
  }
  drawers["token-lines"] = async () => {
    await update();
    const [high, length, texts] = [14, 280, shown.map((at) => tokens[at].text)];
    const [left, y] = [widest(texts) + 6, (token) => 18 + (shown.indexOf(token) + 0.5) * high];
    const nodes = [
      lettering("attends", left - 6, 7, { anchor: "end", fill: SOFT, "font-style": "italic" }),
      lettering("is attended to", left + length + 6, 7, { fill: SOFT, "font-style": "italic" }),
      ...shown.flatMap((token, at) => [lettering(texts[at], left - 6, y(token), { anchor: "end" }), lettering(texts[at], left + length + 6, y(token))]),
      ...lines.toReversed().map(({ weight, head, from, to }) =>
        shape("line", { x1: left, x2: left + length, y1: y(from), y2: y(to), stroke: headColour(head), "stroke-width": 1.5, opacity: ((0.9 * weight) / lines[0].weight).toFixed(3) })),
    ];
    const body = { nodes: [moved({ nodes }, Math.max(0, 56 - left), 0)], width: Math.max(left, 56) + length + Math.max(left, 90), height: 18 + shown.length * high };
    const heads = [...chosen.heads].sort((a, b) => a - b).map((head) => [`head ${head}`, headColour(head)]);
    const note = paragraph(find("#lines-note").textContent.replace(" Each side scrolls on its own.", ""), body.width, 11, { fill: SOFT });
    return stacked([titled(find("#lines-title").textContent, body), seriesKey(heads, body.width), note], 8);
  };
  onSelect((change) => {
    const { head, word, side } = selection;
    const heads = "head" in change && !change.keepsOthers ? { heads: new Set([head % data.heads]) } : {};
    choose({ ...heads, layer: Math.floor(head / data.heads), held: shown.includes(word) ? { side, word } : null, pointed: null });
  });
  listTokens();
  // The question or the response starts in view on the left, and the answer on the right.
  if (tokens.some(hasRole("response"))) columns.from.scrollTop = columns.from.scrollHeight;
  columns.to.scrollTop = shown.findIndex((at) => tokens[at].answer) * ROW - columns.to.clientHeight / 2;
  new ResizeObserver(draw).observe(canvas);
}
