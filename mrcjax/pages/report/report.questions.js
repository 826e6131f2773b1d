// The drawer with the questions that a cell broke or fixed. Follows report.js.

const drawer = document.getElementById("drawer");
// "auto" goes by the first letter, and an Arabic passage may open with a Latin name.
const RIGHT_TO_LEFT = new Set(["ar", "fa", "he", "ps", "ur"]);
let [chosenNode, chosenPart] = [null, null];

// Where a text occurs, as whole words if it does so anywhere. Only a span is sure to occur.
function occurrences(passage, text, isSpan) {
  const starts = [];
  for (let at = text ? passage.indexOf(text) : -1; at >= 0; at = passage.indexOf(text, at + 1)) starts.push(at);
  const inWord = (at) => /(?!\p{Script=Han})[\p{L}\p{N}]/u.test(passage.charAt(at));
  const whole = starts.filter((at) => !inWord(at - 1) && !inWord(at + text.length));
  return whole.length || !isSpan ? whole : starts;
}

// The folder keeps an answer's text but not its place. The nearest two occurrences are marked.
function markedPassage(passage, before, after, isSpan) {
  const [befores, afters] = [before, after].map((text) => occurrences(passage, text, isSpan));
  let [first, second] = [befores[0], afters[0]];
  for (const one of befores) {
    for (const other of afters) {
      if (Math.abs(one - other) < Math.abs(first - second)) [first, second] = [one, other];
    }
  }
  const spans = [
    { name: "before", start: first, length: before.length },
    { name: "after", start: second, length: after.length },
  ].filter((span) => span.start !== undefined);
  const ends = spans.flatMap((span) => [span.start, span.start + span.length]);
  const cuts = [...new Set([0, ...ends, passage.length])].sort((a, b) => a - b);
  return cuts.slice(1).map((stop, at) => {
    const covering = spans.filter((span) => span.start < stop && stop <= span.start + span.length);
    const text = passage.slice(cuts[at], stop);
    return covering.length ? element("mark", { class: covering.map((span) => span.name).join(" ") }, text) : text;
  });
}

// The texts that a counterfactual changes, each in both versions.
function bothTexts(pair, language) {
  const version = (pieces) => element("dd", language, ...pieces.map(([text, differs]) => (differs ? element("mark", { class: "differs" }, text) : text)));
  const lines = Object.entries(pair ?? {}).flatMap(([noun, [own, other]]) =>
    [element("dt", {}, noun), version(own), element("dt", {}, "counterfactual"), version(other)]);
  return lines.length ? element("dl", { class: "versions" }, ...lines) : null;
}

function example(group, seed, condition, index, isByFinest) {
  const [question, passage, gold] = group.questions[index];
  const [before, after] = [0, condition].map((each) => group.answers[`${seed} ${each}`][index]);
  const language = { lang: group.language, dir: RIGHT_TO_LEFT.has(group.language) ? "rtl" : "auto" };
  const answer = (text, name) =>
    text ? element("bdi", { lang: group.language, class: name }, text) : element("i", {}, "no answer");
  const hasChoices = group.readout === "choices";
  // The list itself says whether an answer is right.
  const [name, figure] = isByFinest ? [group.finest, 2] : [group.headline, 1];
  const headline = name === "em" ? null : ownMetric(group, placeOf(name));
  const line = (label, content, score) => [
    element("dt", {}, label),
    element("dd", {}, ...content),
    element("dd", { class: "score" }, score === null || !headline ? "" : `${headline.label} ${number(score, headline.is_share ? 0 : headline.digits)}`),
  ];
  const golds = (gold.length ? gold : [""]).flatMap((text) => [" · ", answer(text, "gold")]).slice(1);
  const marked = markedPassage(group.passages[passage], before[0], after[0], group.readout === "span");
  return element("article", { class: "example" },
    element("h3", language, question),
    element("dl", {},
      ...(group.target === "own" ? [] : line(hasChoices ? "right choice" : "gold", golds, null)),
      ...line(hasChoices ? "baseline chose" : "baseline", [answer(before[0], "before")], before[figure]),
      ...line(hasChoices ? "condition chose" : "condition", [answer(after[0], "after")], after[figure])),
    bothTexts(group.pairs[index], language),
    element("p", { ...language, class: "passage" }, ...marked));
}

function listNote(cell, kind) {
  const [seed, , counts, lists] = cell.group.lists[cell.id];
  const [count, shown] = [counts[kind], lists[kind].length];
  const seeds = cell.group.seeds;
  const sentences = [`${count ? counted(count, "answer") : "No answer"} ${cell.group.listTitles[kind][1]}`];
  if (seeds.length > 1) sentences[0] += ` with seed ${seeds[seed]}, one of ${seeds.length}`;
  if (cell.estimated) sentences[0] += ", among the pairs that were decoded";
  if (shown < count) sentences.push(`This list is cut to ${shown} of them; the run's answers/ folder has all`);
  return `${sentences.join(". ")}.`;
}

// The place of the list that goes by the finest metric, if there is one.
const finestList = (group) => (group.finest === group.headline ? -1 : group.listTitles.length - 1);

// Answers seldom flip where the log-probability is what is looked at.
function openingList({ group, id }) {
  const isFine = !data.metrics[chosenMetric].is_share && finestList(group) >= 0;
  return isFine ? finestList(group) : Math.max(group.lists[id][2].findIndex(Boolean), 0);
}

function showList(cell, kind) {
  const [seed, condition, , lists] = cell.group.lists[cell.id];
  drawer.querySelectorAll(".switch button").forEach((button, at) => button.setAttribute("aria-pressed", at === kind));
  drawer.querySelector(".list").replaceChildren(
    element("p", { class: "cut" }, listNote(cell, kind)),
    ...lists[kind].map((index) => example(cell.group, seed, condition, index, kind === finestList(cell.group))),
  );
  for (const passage of drawer.querySelectorAll(".passage")) {
    passage.scrollTop = (passage.querySelector("mark")?.offsetTop ?? 0) - passage.clientHeight / 3;
  }
}

function figuresTable(cell) {
  const heads = ["", ...(cell.minus ? [`change in ${cell.group.title}`, `in ${cell.minus}`, "difference"] : ["value", "change"]), "95% interval"].map((text) => element("th", {}, text));
  const rows = cell.figures.map((figure, at) => {
    const metric = ownMetric(cell.group, at);
    if (figure.delta === null) return null;
    return element("tr", {},
      element("th", {}, metric.label.replace(/ on (\w+) questions/, ", $1")),
      ...(cell.minus ? cell.sides[at].map((side) => element("td", {}, number(side, metric.digits, true))) : [element("td", {}, number(figure.value, metric.digits))]),
      element("td", { class: figure.marked ? "significant" : "" }, number(figure.delta, metric.digits, true)),
      element("td", {}, interval(figure, metric)));
  });
  return element("table", { class: "numbers" },
    element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...rows));
}

// The page narrows to make room for the drawer. The chosen cell stays where the eye left it.
function setDrawer(open) {
  // A plot's points and the ranking's rows may have been drawn anew.
  const anchor = (chosenNode?.isConnected ? chosenNode : chosenPart) ?? document.body;
  const top = anchor.getBoundingClientRect().top;
  drawer.hidden = !open;
  window.scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// A difference of two runs has no questions of its own.
function questionTabs(cell) {
  const counts = cell.group.lists[cell.id]?.[2];
  if (!counts) return [];
  const tabs = cell.group.listTitles.map(([name], at) => {
    const button = element("button", {}, `${name} ${counts[at].toLocaleString("en")}`);
    button.addEventListener("click", () => showList(cell, at));
    return button;
  });
  return [element("div", { class: "switch", role: "group" }, ...tabs), element("div", { class: "list" })];
}

function returnFocus() {
  const node = chosenNode?.isConnected ? chosenNode : chosenPart?.querySelector(`[data-cell="${chosenNode.dataset.cell}"]`);
  if (node && !node.hasAttribute("tabindex")) node.setAttribute("tabindex", -1);
  node?.focus({ preventScroll: true });
  node?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// With no id, it closes the drawer.
function showCell(id) {
  document.querySelectorAll(".chosen").forEach((node) => node.classList.remove("chosen"));
  tooltip.hidden = true;
  setDrawer(Boolean(id));
  if (!id) return returnFocus();
  const cell = cellOf(id);
  document.getElementById("drawer-content").replaceChildren(
    element("h2", {}, cell.condition),
    element("p", { class: "note" }, `${cell.group.title}${cell.minus ? ` minus ${cell.minus}` : ""} · ${scope(cell)}`),
    figuresTable(cell),
    ...[...whyUnmarked(cell.figures[chosenMetric]), ...furtherLines(cell)].map((line) => element("p", { class: "further" }, `${line}.`)),
    ...questionTabs(cell),
  );
  nodesOf(id).forEach((node) => node.classList.add("chosen"));
  if (!cell.minus) showList(cell, openingList(cell));
  drawer.scrollTop = 0;
  drawer.focus({ preventScroll: true });
}

function choose(node) {
  [chosenNode, chosenPart] = [node, node.closest("figure, section")];
  go({ cell: node.dataset.cell });
}

document.addEventListener("click", (event) => {
  const node = event.target.closest("[data-cell]");
  // The first click of two has opened the drawer, and moved another cell under the pointer.
  if (node && event.detail < 2) choose(node);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && view.cell) go({ cell: "" });
  if (!["Enter", " "].includes(event.key) || !event.target.matches("[data-cell]")) return;
  event.preventDefault();
  choose(event.target);
});
document.getElementById("close").addEventListener("click", () => go({ cell: "" }));
