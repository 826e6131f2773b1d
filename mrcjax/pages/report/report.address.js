// What is shown lives in the address, so that reload, Back and a shared link work. Comes last.

const metricButtons = [...document.querySelectorAll("button[data-metric]")];
const leadMetric = document.querySelector('button[data-metric][aria-pressed="true"]').dataset.metric;
const RANKING_CHOICES = ["run", "search", "places", "clear", "sort", "rows"];

function viewIn(address) {
  const given = new URLSearchParams(address.slice(1));
  const among = (name, known) => (known.includes(given.get(name)) ? given.get(name) : known[0]);
  const values = (selector) => [...document.querySelectorAll(selector)].map((each) => each.value ?? each.dataset.sort ?? each.id);
  return {
    metric: among("metric", [leadMetric, ...metricButtons.map((button) => button.dataset.metric)]),
    questions: among("questions", ["", "answerable", "unanswerable"]),
    scale: among("scale", ["", "own"]),
    cell: isCell(given.get("cell")) ? given.get("cell") : "",
    section: among("section", ["", ...values("header[id], main section[id], #tables")]),
    run: among("run", ["", ...values("#ranked-group option")]),
    search: given.get("search") ?? "",
    places: among("places", ["", "head", "layer"]),
    clear: among("clear", ["", "only"]),
    sort: among("sort", ["", ...values("th[data-sort]").flatMap((key) => [key, `-${key}`])]),
    rows: among("rows", ["", "all"]),
  };
}

function apply(wanted) {
  const before = view;
  const differs = (names) => names.some((name) => view[name] !== before[name]);
  view = wanted;
  if (differs(["metric", "questions", "scale"])) paintAll();
  else if (differs(RANKING_CHOICES)) document.dispatchEvent(new Event("rankingchange"));
  if (view.cell !== before.cell) showCell(view.cell);
}

// With `replaces`, as for each letter that is typed, Back skips the step.
function go(change, replaces = false) {
  apply({ ...view, ...change });
  const address = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
  if (replaces) location.replace(address);
  else location.hash = address;
}

addEventListener("hashchange", () => apply(viewIn(location.hash)));
document.addEventListener("click", (event) => {
  const [link, button] = ['a[href^="#"]', "button[data-metric]"].map((each) => event.target.closest(each));
  if (button) go({ metric: button.dataset.metric });
  if (!link) return;
  // Followed, it would take the place of the view.
  event.preventDefault();
  go({ section: link.hash.slice(1) });
  document.getElementById(view.section).scrollIntoView();
});
sharedScale?.addEventListener("change", () => go({ scale: sharedScale.checked ? "" : "own" }));
questionKind?.addEventListener("change", () => go({ questions: questionKind.value }));
apply(viewIn(location.hash));
// On a reload the browser puts back its old place, which the open drawer has since moved.
addEventListener("pageshow", () => setTimeout(() => view.cell && revealCell(view.cell)));
if (view.cell) revealCell(view.cell);
else if (view.section) document.getElementById(view.section).scrollIntoView();
