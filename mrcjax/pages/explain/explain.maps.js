// Each head's attention map: an overview of all, and one enlarged with its zones outlined.
const { tokens, roles } = data;
const inText = (token) => Boolean(token.role & (roles.question | roles.passage | roles.choices | roles.response));
const isSpecial = (token) => Boolean(token.role & (roles.cls | roles.mid_sep | roles.end_sep | roles.first));
const inTemplate = (token) => !inText(token) && !isSpecial(token);
const inQuestion = (token) => Boolean(token.role & roles.question);
const hasRole = (name) => (token) => token.role & roles[name];
// `side` is 0 for a zone's rows and 1 for its columns.
const inZone = (zone, side) => (token) => token.sides[side] & (1 << data.zones.indexOf(zone));
// The boxes that bring in the special tokens, and a language model's template.
const togglesOf = (part) => findAll(`#${part}-special, #${part}-template`);
const shownTokens = ([special, template]) =>
  range(tokens.length).filter((at) => (isSpecial(tokens[at]) ? special.checked : inText(tokens[at]) || template?.checked));
const weightOf = (code) => (code / data.steps) ** 2;
const unpacked = [];

// A head's codes, row by row, unpacked on first use. Heads are numbered through all layers.
function codesOf(head) {
  return (unpacked[head] ??= unpack(data.maps[head]));
}

async function unpack(base64) {
  return new Uint8Array(await (await inflated(base64)).arrayBuffer());
}

{
  const [LABEL_PIXELS, LABEL_MARGIN, BAND_MARGIN] = [7.5, 66, 20];
  const SPECIAL = data.zones.find((zone) => ["sink", "special"].includes(zone));
  const OUTLINED = data.zones.filter((zone) => zone !== SPECIAL);
  const canvas = find("#map");
  const [thumbnails, zoneButtons, toggles] = [findAll("#overview button"), findAll("#zones button"), togglesOf("maps")];
  const [special] = toggles;
  const style = getComputedStyle(document.body);
  // A zoomed map shows `span` tokens each way, around the token in `middle`.
  const chosen = { zone: null, span: null, middle: [0, 0] };
  const [FEWEST_SHOWN, ANSWER_COLOUR, SELECTION_COLOUR] = [12, "#ffd54d", "#f76707"];
  let drawn = null;

  // In a long window a special token would be thinner than the outlines, though it draws most attention.
  const widened = (shown) => shown.flatMap((at) => Array(isSpecial(tokens[at]) ? Math.max(1, Math.floor(shown.length / 64)) : 1).fill(at));

  const within = (axis) => shownTokens(toggles).filter((at) => !chosen.zone || inZone(chosen.zone, axis)(tokens[at]));

  function zoomed(shown, axis) {
    if (!chosen.span) return widened(shown);
    const nearest = shown.findLastIndex((at) => at <= chosen.middle[axis]);
    const first = Math.max(0, Math.min(nearest - Math.floor(chosen.span / 2), shown.length - chosen.span));
    return shown.slice(first, first + chosen.span);
  }

  // The answer is marked beside both axes, and the selected word by a dashed frame, unlike any weight.
  function mark(context, { rows, columns, left, top, width, height }) {
    const [across, down] = [width / columns.length, height / rows.length];
    const [from, to] = selection.side === "from" ? [selection.word, selection.target] : [null, selection.word];
    Object.assign(context, { fillStyle: ANSWER_COLOUR, strokeStyle: SELECTION_COLOUR, lineWidth: 1 });
    context.setLineDash([4, 4]);
    for (const [y, tall] of runs(rows, (token) => token.answer)) context.fillRect(left - 4, top + y * down, 4, Math.max(tall * down, 3));
    for (const [x, wide] of runs(columns, (token) => token.answer)) context.fillRect(left + x * across, top - 4, Math.max(wide * across, 3), 4);
    for (const [y, tall] of runs(rows, (token) => token.first === from)) context.strokeRect(left, top + y * down - 1, width, tall * down + 2);
    for (const [x, wide] of runs(columns, (token) => token.first === to)) context.strokeRect(left + x * across - 1, top, wide * across + 2, height);
    context.setLineDash([]);
  }

  // Where several cells share a pixel it takes the highest, so that one strong cell still shows.
  function picture(codes, rows, columns, pixels) {
    const [height, width] = [Math.min(rows.length, pixels), Math.min(columns.length, pixels)];
    const pooled = new Uint8Array(width * height);
    const across = Int32Array.from(columns, (_, at) => (at * width) / columns.length);
    rows.forEach((row, at) => {
      const [source, target] = [row * tokens.length, Math.floor((at * height) / rows.length) * width];
      for (let x = 0; x < across.length; x++) {
        const code = codes[source + columns[x]];
        if (code > pooled[target + across[x]]) pooled[target + across[x]] = code;
      }
    });
    const highest = pooled.reduce((a, b) => Math.max(a, b), 0);
    const image = new ImageData(width, height);
    image.data.fill(255);
    pooled.forEach((code, at) => image.data.set(BLUES[Math.round((255 * code) / (highest || 1))], 4 * at));
    const sheet = element("canvas", { width, height });
    sheet.getContext("2d").putImageData(image, 0, 0);
    return { sheet, highest };
  }

  // The runs of neighbours that belong, each as its first place and its length.
  function runs(shown, belongs) {
    const found = [];
    shown.forEach((token, at) => {
      if (!belongs(tokens[token])) return;
      if (at && belongs(tokens[shown[at - 1]])) found.at(-1)[1]++;
      else found.push([at, 1]);
    });
    return found;
  }

  function paint(context, { codes, rows, columns, left, top, width, height }) {
    const { sheet, highest } = picture(codes, rows, columns, Math.ceil(Math.min(width, height) * devicePixelRatio));
    context.imageSmoothingEnabled = false;
    context.drawImage(sheet, left, top, width, height);
    return highest;
  }

  function outline(context, { rows, columns, left, top, width, height }, zones, line) {
    const [across, down] = [width / columns.length, height / rows.length];
    context.lineWidth = line;
    for (const zone of zones) {
      context.strokeStyle = style.getPropertyValue(`--${zone}`);
      for (const [y, tall] of runs(rows, inZone(zone, 0))) {
        for (const [x, wide] of runs(columns, inZone(zone, 1))) {
          context.strokeRect(left + x * across + line / 2, top + y * down + line / 2, wide * across - line, tall * down - line);
        }
      }
    }
  }

  // Each token's text if there is room, and else the names of the texts, along one axis.
  function label(context, shown, length, margin, turn) {
    const step = length / shown.length;
    const write = (text, along, angle, align) => {
      context.save();
      context.translate(...(turn ? [margin.left + along, margin.top - 5] : [margin.left - 5, margin.top + along]));
      context.rotate(angle);
      Object.assign(context, align).fillText(text, 0, 0, align.textBaseline === "middle" ? LABEL_MARGIN - 6 : length);
      context.restore();
    };
    if ((turn ? margin.top : margin.left) === LABEL_MARGIN) {
      shown.forEach((at, place) => {
        const token = tokens[at];
        context.font = `${inQuestion(token) ? 600 : 400} ${Math.min(12, step)}px ${style.fontFamily}`;
        context.fillStyle = style.getPropertyValue(inText(token) ? "--ink" : "--special");
        write(token.text, (place + 0.5) * step, turn ? -Math.PI / 2 : 0, { textAlign: turn ? "left" : "right", textBaseline: "middle" });
      });
      return;
    }
    Object.assign(context, { font: `12px ${style.fontFamily}`, fillStyle: style.getPropertyValue("--soft") });
    for (const name of ["question", "passage", "choices", "response", "template"]) {
      for (const [first, count] of runs(shown, hasRole(name))) {
        if (name === "template" && count * step <= 52) continue;
        const text = count * step > 52 ? name : name[0];
        write(text, (first + count / 2) * step, turn ? 0 : -Math.PI / 2, { textAlign: "center", textBaseline: "alphabetic" });
      }
    }
  }

  const drawMap = latestOnly(find("#enlarged"), async (overtaken) => {
    const codes = await codesOf(selection.head);
    if (overtaken()) return;
    const [rows, columns, size] = [zoomed(within(0), 0), zoomed(within(1), 1), canvas.clientWidth];
    const margin = (shown) => ((size - LABEL_MARGIN) / shown.length >= LABEL_PIXELS ? LABEL_MARGIN : BAND_MARGIN);
    const [left, top] = [margin(rows), margin(columns)];
    drawn = { codes, rows, columns, left, top, width: size - left, height: size - top };
    if (size <= LABEL_MARGIN) return;
    const context = sharpContext(canvas, size, size);
    showScale(find("#map-scale"), weightOf(paint(context, drawn)));
    outline(context, drawn, chosen.zone ? [chosen.zone] : OUTLINED, 1.5);
    mark(context, drawn);
    label(context, rows, drawn.height, drawn, false);
    label(context, columns, drawn.width, drawn, true);
    showChoice();
  });

  function showChoice() {
    canvas.style.touchAction = chosen.span ? "none" : "";
    const title = nameOf(selection.head).replace("l", "L");
    find("#map-title").textContent = chosen.zone ? `${title}: ${chosen.zone}` : title;
    press(thumbnails, (_, at) => at === selection.head);
    find("#zoom-in").disabled = (chosen.span ?? tokens.length) <= FEWEST_SHOWN;
    find("#zoom-out").disabled = !chosen.span;
    press(zoneButtons, (button) => button.value === chosen.zone);
    find("#widened").hidden = ![drawn.rows, drawn.columns].some((shown) => new Set(shown).size < shown.length);
    for (const button of zoneButtons) {
      button.lastChild.textContent = percent(data.shares[button.value][selection.head]);
      button.disabled = button.value === SPECIAL && !special.checked;
    }
  }

  const drawOverview = latestOnly(find("#overview"), async (overtaken) => {
    const [shown, size] = [widened(shownTokens(toggles)), 64];
    for (const [head, button] of thumbnails.entries()) {
      const codes = await codesOf(head);
      // Lets clicks and scrolling through between layers.
      if (head % data.heads === 0) await new Promise((resume) => setTimeout(resume));
      if (overtaken()) return;
      const context = Object.assign(button.firstChild, { width: size, height: size }).getContext("2d");
      const view = { codes, rows: shown, columns: shown, left: 0, top: 0, width: size, height: size };
      paint(context, view);
      context.globalAlpha = 0.3;
      outline(context, view, OUTLINED, 1);
    }
  });

  function cellAt(x, y) {
    if (!drawn) return null;
    const { rows, columns, left, top, width, height } = drawn;
    const row = rows[Math.floor(((y - top) / height) * rows.length)];
    const column = columns[Math.floor(((x - left) / width) * columns.length)];
    return row === undefined || column === undefined || (data.causal && column > row) ? null : [row, column];
  }

  function describe(x, y) {
    if (!cellAt(x, y)) return null;
    const [[row, column], { codes }] = [cellAt(x, y), drawn];
    const [from, to] = [tokens[row], tokens[column]];
    const zone = data.zones.find((each) => inZone(each, 0)(from) && inZone(each, 1)(to)) ?? "no zone";
    const names = [written(from.text, inQuestion(from)), " → ", written(to.text, inQuestion(to))];
    return [names, [`${weightText(weightOf(codes[row * tokens.length + column]))} in ${zone}`], [`row ${row}, column ${column}`]];
  }

  function choose(change) {
    Object.assign(chosen, change);
    drawMap();
  }

  // The first step is to where every token has its label.
  function zoom(factor) {
    const labelled = Math.max(FEWEST_SHOWN, Math.floor((canvas.clientWidth - LABEL_MARGIN) / 11));
    const span = chosen.span ? Math.round(chosen.span * factor) : Math.min(labelled, Math.floor(tokens.length / 2));
    choose({ span: span >= tokens.length ? null : Math.max(span, FEWEST_SHOWN) });
  }

  const answer = Math.max(tokens.findIndex((token) => token.answer), 0);
  chosen.middle = [answer, answer];
  find("#zoom-in").addEventListener("click", () => zoom(1 / 2));
  find("#zoom-out").addEventListener("click", () => zoom(2));
  // Moves a zoomed map by so many tokens down and across.
  function pan(steps) {
    const middle = [drawn.rows, drawn.columns].map((shown, axis) => {
      const all = within(axis);
      const first = Math.max(0, Math.min(all.indexOf(shown[0]) + steps[axis], all.length - chosen.span));
      return all[Math.min(first + Math.floor(chosen.span / 2), all.length - 1)];
    });
    choose({ middle });
  }

  let [grip, hasMoved] = [null, false];
  canvas.addEventListener("pointerdown", ({ clientX, clientY }) => ([grip, hasMoved] = [[clientY, clientX], false]));
  canvas.addEventListener("pointermove", ({ clientX, clientY, buttons }) => {
    if (!(buttons && grip && chosen.span)) return;
    const sizes = [drawn.height / drawn.rows.length, drawn.width / drawn.columns.length];
    const steps = [clientY, clientX].map((at, axis) => Math.trunc((grip[axis] - at) / sizes[axis]));
    if (!steps.some(Boolean)) return;
    [grip, hasMoved] = [grip.map((at, axis) => at - steps[axis] * sizes[axis]), true];
    pan(steps);
  });
  canvas.addEventListener("keydown", (event) => {
    const steps = { ArrowLeft: [0, -4], ArrowRight: [0, 4], ArrowUp: [-4, 0], ArrowDown: [4, 0] }[event.key];
    if (!(steps && chosen.span)) return;
    event.preventDefault();
    pan(steps);
  });

  // Each cell is one pixel of an image, enlarged without blur.
  function savedMap(codes, rows, columns, [width, height], pixels) {
    const { sheet, highest } = picture(codes, rows, columns, pixels);
    const image = shape("image", { href: sheet.toDataURL(), width, height, preserveAspectRatio: "none", style: "image-rendering: pixelated" });
    return { nodes: [image, box(0, 0, width, height, "none", { stroke: "#dfe3e9" })], width, height, highest };
  }

  drawers.enlarged = async () => {
    await drawMap();
    const [rows, columns] = [drawn.rows, drawn.columns].map((shown) => [...new Set(shown)]);
    const [step, zones] = [Math.max(8, Math.min(22, 600 / Math.max(rows.length, columns.length))), chosen.zone ? [chosen.zone] : OUTLINED];
    const body = savedMap(drawn.codes, rows, columns, [columns.length * step, rows.length * step], Infinity);
    const colours = zones.map((zone) => [zone, style.getPropertyValue(`--${zone}`)]);
    for (const [zone, stroke] of colours) {
      for (const [y, tall] of runs(rows, inZone(zone, 0))) {
        body.nodes.push(...runs(columns, inZone(zone, 1)).map(([x, wide]) => box(x * step + 1, y * step + 1, wide * step - 2, tall * step - 2, "none", { stroke, "stroke-width": 1.5 })));
      }
    }
    const texts = (shown) => shown.map((at) => tokens[at].text);
    const map = labelled(body, texts(rows), texts(columns), ["attends", "is attended to"]);
    return stacked([titled(find("#map-title").textContent, map), weightKey(weightOf(body.highest)), seriesKey(colours, 420)]);
  };
  drawers.overview = async () => {
    const [shown, size] = [widened(shownTokens(toggles)), 64];
    const maps = await Promise.all(range(thumbnails.length).map(codesOf));
    const nodes = maps.map((codes, at) => moved(savedMap(codes, shown, shown, [size - 3, size - 3], 3 * size), (at % data.heads) * size, Math.floor(at / data.heads) * size));
    const grid = labelled({ nodes, width: data.heads * size, height: data.layers * size }, range(data.layers), range(data.heads), ["layer", "head"]);
    return stacked([grid, weightKey(1, "weight, as a share of the head's highest")]);
  };
  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    const cell = !hasMoved && cellAt(offsetX, offsetY);
    if (cell) select({ word: tokens[cell[0]].first, target: tokens[cell[1]].first });
  });
  onSelect(({ word }) => {
    const middle = selection.side === "from" ? [word, selection.target] : [null, word];
    choose({ middle: middle.map((at, axis) => at ?? chosen.middle[axis]) });
  });
  thumbnails.forEach((button, head) => button.addEventListener("click", () => {
    select({ head });
    find("#enlarged").scrollIntoView({ block: "nearest" });
  }));
  asOneTabStop(thumbnails, data.heads);
  for (const button of zoneButtons) {
    button.addEventListener("click", () => choose({ zone: button.value === chosen.zone ? null : button.value }));
  }
  for (const toggle of toggles) {
    toggle.addEventListener("change", () => {
      choose({ zone: chosen.zone === SPECIAL && !special.checked ? null : chosen.zone });
      drawOverview();
    });
  }
  withTip(canvas, describe);
  new ResizeObserver(drawMap).observe(canvas);
  // The overview needs every head, so it waits until the reader comes near.
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    drawOverview();
  }, { rootMargin: "600px" });
  watcher.observe(find("#overview"));
  addEventListener("beforeprint", drawOverview);
}
