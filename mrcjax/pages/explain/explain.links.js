// A matrix of words for each direction, with each row's strongest links.
{
  const canvas = find("#matrix canvas");
  const [HEIGHT, BEST] = [24, 3];
  const chosen = { direction: find("#direction button").value, pooling: "strongest" };
  // The selected head's weights, where those are shown. They come from its map.
  let own = null;
  const weights = () => own ?? data.links[chosen.direction][chosen.pooling];
  // The word that attends, and the word attended to.
  const wordsAt = (row, column) => (data.links[chosen.direction].turned ? [across[column], down[row]] : [down[row], across[column]]);
  const textOf = (word, axis) => written(word.text || "␣", axes[axis] === "question");
  let [axes, down, across, width] = [[], [], [], 0];

  // Whether the selected link runs in that direction.
  function holdsLink(direction) {
    const { axes: nouns, turned } = data.links[direction];
    const ends = turned ? [selection.target, selection.word] : [selection.word, selection.target];
    return nouns.every((noun, axis) => data.links[noun].some((word) => word.token === ends[axis]));
  }

  function listWords() {
    axes = data.links[chosen.direction].axes;
    [down, across] = axes.map((noun) => data.links[noun]);
    width = across.length > 26 ? 15 : 24;
    find("#matrix").style.setProperty("--width", `${width}px`);
    Object.assign(canvas.style, { width: `${across.length * width}px`, height: `${down.length * HEIGHT}px` });
    const marked = (word, axis) => element("span", { className: word.answer ? "before" : "" }, textOf(word, axis));
    find("#matrix-rows").replaceChildren(...down.map((word) => element("div", {}, marked(word, 0))));
    find("#matrix-columns").replaceChildren(...across.map((word) => marked(word, 1)));
    canvas.parentNode.scrollLeft = across.findIndex((word) => word.answer) * width - canvas.parentNode.clientWidth / 2;
    noteScrolling();
  }

  function noteScrolling() {
    find("#matrix-scrolls").hidden = canvas.parentNode.scrollWidth <= canvas.parentNode.clientWidth;
  }

  function weightsIn(codes) {
    return down.flatMap((_, row) => across.map((_, column) => {
      const [from, to] = wordsAt(row, column).map(({ token, length }) => range(length).map((at) => token + at));
      return from.reduce((sum, a) => to.reduce((more, b) => more + weightOf(codes[a * tokens.length + b]), sum), 0) / from.length;
    }));
  }

  const draw = latestOnly(find("#matrix"), async (overtaken) => {
    const codes = chosen.pooling === "selected" ? await codesOf(selection.head) : null;
    if (overtaken()) return;
    if (String(axes) !== String(data.links[chosen.direction].axes)) listWords();
    own = codes && weightsIn(codes);
    const cells = weights();
    const highest = cells.reduce((a, b) => Math.max(a, b), 0);
    const context = sharpContext(canvas, across.length * width, down.length * HEIGHT);
    cells.forEach((weight, at) => {
      context.fillStyle = blue(weight, highest);
      context.fillRect((at % across.length) * width, Math.floor(at / across.length) * HEIGHT, width - 1, HEIGHT - 1);
    });
    find("#matrix-best").replaceChildren(...down.map(strongestOf));
    showScale(find("#matrix-scale"), highest);
    showSelection(context);
  });

  function showSelection(context) {
    const isSelected = (word) => [selection.word, selection.target].includes(word.token);
    for (const [words, labels] of [[down, "#matrix-rows"], [across, "#matrix-columns"]]) {
      words.forEach((word, at) => find(labels).children[at].classList.toggle("selected", isSelected(word)));
    }
    const [row, column] = [down.findIndex(isSelected), across.findIndex(isSelected)];
    Object.assign(context, { strokeStyle: "#1b2330", lineWidth: 2 });
    if (holdsLink(chosen.direction)) context.strokeRect(column * width, row * HEIGHT, width - 1, HEIGHT - 1);
    const [{ scrollLeft, clientWidth }, x] = [canvas.parentNode, column * width];
    if (column >= 0 && (x < scrollLeft || x + width > scrollLeft + clientWidth)) canvas.parentNode.scrollLeft = x - clientWidth / 2;
    press(findAll("#direction button"), (each) => each.value === chosen.direction);
    press(findAll("#pooling button"), (each) => each.value === chosen.pooling);
    find('#pooling [value="selected"]').textContent = nameOf(selection.head);
    find("#matrix-title").textContent = `${find('#direction [aria-pressed="true"]').textContent}${find("#pooling").hidden ? "" : `, ${find('#pooling [aria-pressed="true"]').textContent}`}`;
    for (const line of findAll("#links tr[data-head]")) {
      line.classList.toggle("selected", ["head", "word", "target"].every((key) => Number(line.dataset[key]) === selection[key]));
    }
  }

  function strongestOf(word, row) {
    const own = weights().slice(row * across.length, (row + 1) * across.length);
    const best = range(across.length).filter((at) => own[at] > 0 && !across[at].punctuation);
    best.sort((a, b) => own[b] - own[a]);
    const entry = (at) => element("span", {}, textOf(across[at], 1), " ", element("small", {}, weightText(own[at])));
    return element("div", {}, element("b", {}, textOf(word, 0)), ...best.slice(0, BEST).map(entry));
  }

  function describe(x, y) {
    const [row, column] = [Math.floor(y / HEIGHT), Math.floor(x / width)];
    if (!down[row] || !across[column]) return null;
    const at = row * across.length + column;
    const words = [textOf(down[row], 0), " → ", textOf(across[column], 1)];
    const { head: { [at]: head }, turned } = data.links[chosen.direction];
    const source = chosen.pooling === "mean" ? ", mean of all heads" : ` in ${nameOf(own ? selection.head : head)}`;
    return [turned ? words.reverse() : words, [weightText(weights()[at]), find("#pooling").hidden ? "" : source]];
  }

  for (const choice of Object.keys(chosen)) {
    const buttons = findAll(`#${choice} button`);
    for (const button of buttons) {
      button.addEventListener("click", () => {
        chosen[choice] = button.value;
        draw();
      });
    }
  }

  canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    const [row, column] = [Math.floor(offsetY / HEIGHT), Math.floor(offsetX / width)];
    if (!down[row] || !across[column]) return;
    const [from, to] = wordsAt(row, column);
    const head = own ? selection.head : data.links[chosen.direction].head[row * across.length + column];
    select({ head, word: from.token, target: to.token });
  });
  for (const button of findAll("#links tr[data-head] button")) {
    button.addEventListener("click", () => {
      const { zone, head, word, target } = button.closest("tr").dataset;
      chosen.direction = zone;
      select({ head: Number(head), word: Number(word), target: Number(target) });
      find("#token-lines").scrollIntoView({ block: "center" });
    });
  }
  onSelect((change) => {
    // A head that was picked by itself is the one to show here too.
    if (!("word" in change)) chosen.pooling = "selected";
    const directions = findAll("#direction button").map((button) => button.value);
    if (!holdsLink(chosen.direction)) chosen.direction = directions.find(holdsLink) ?? chosen.direction;
    draw();
  });
  drawers.words = async () => {
    await draw();
    const highest = weights().reduce((a, b) => Math.max(a, b), 0);
    const body = cellGrid(down.length, across.length, [16, 18], (row, column) => ({ fill: blue(weights()[row * across.length + column], highest) }));
    const texts = (words) => words.map((word) => word.text || "␣");
    return stacked([titled(find("#matrix-title").textContent, labelled(body, texts(down), texts(across), axes)), weightKey(highest)]);
  };
  withTip(canvas, describe);
  draw();
  new ResizeObserver(noteScrolling).observe(canvas.parentNode);
}
