// The viewer's filters, its tally, and its list or grid of readings. The state is in readings.js.
"use strict";

const SHOWS = ["missed", "right", "ok", "unclear", "truncated", "refused", "unparsable", "ungraded", "unscored", "failed", "labelled"];
const KINDS_OF_TEXT = { replies: "reply", prompts: "prompt", reasons: "reason" };
const MOST_LEVEL_HEADINGS = 12; // With more models, the grid writes their names vertically.

let listPlace = null; // Where the list was scrolled to when a reading took its place, on a phone.
let lastOpened = [];

function drawFilters(state, filters, keepTyping) {
  const options = { model: run.models, variant: run.variants.filter(Boolean), field: run.fields, slice: run.slices, show: SHOWS };
  for (const control of form.querySelectorAll("[name]")) {
    const value = filters.get(control.name) ?? "";
    if (options[control.name]) {
      const values = [...new Set(["", ...options[control.name], value])];
      if (changed(control.name, values)) control.replaceChildren(...values.map((each) => new Option(each || "all", each)));
      control.parentElement.hidden = values.length === 1;
    }
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (!(keepTyping && control === document.activeElement)) control.value = value;
  }
  for (const each of viewer.querySelectorAll("[data-view]")) {
    each.setAttribute("aria-pressed", (state.get("view") ?? "") === each.dataset.view);
  }
  byId("queue").hidden = !run.unclear || filters.get("show") === "unclear";
  byId("queue").textContent = `${run.can_label ? "Label" : "Read"} the ${counted(run.unclear, "unclear reading")}`;
  const chips = [...filters].filter(([name]) => (name === "sighted" ? run.blind.length : !["q", "in"].includes(name)));
  if (!changed("chips", chips)) return;
  byId("chips").replaceChildren(...chips.map(([name, value]) => {
    const text = { sighted: "without blind models", disagree: "models disagree" };
    const chip = button("chip", () => setFilter(name), own(text, name) ?? [`${name}: `, isolated(value)], " ×");
    chip.classList.toggle("twice", Boolean(form.querySelector(`[name="${CSS.escape(name)}"]`)));
    return chip;
  }));
}

const tell = (text) => byId("notice").replaceChildren(...withCode(text));

function drawTally(filters) {
  const { total, missed, page, pages } = found;
  const isQueue = filters.get("show") === "unclear";
  const misses = isQueue || !run.fields.length ? "" : `, ${missed.toLocaleString("en")} missed`;
  byId("count").textContent = counted(total, isQueue ? "unclear reading" : run.noun) + misses;
  const notices = [
    [...unsaved.values()].join(" "),
    found.whole === false && "Still loading the run, so this list is incomplete.",
    found.whole && !found.current && "The run has changed. Updating the list…",
    found.unknown_item && `There is no item “${filters.get("item")}” here. Clear that filter.`,
    !total && (isQueue && !run.unclear ? "No reading is unclear." : "No reading matches."),
  ];
  tell(notices.find(Boolean) ?? "");
  if (!changed("pager", [page, pages])) return;
  const hadFocus = [...byId("pager").children].indexOf(document.activeElement);
  const step = (text, to) => Object.assign(button("plain", () => go({ page: to, open: "" }), text), { disabled: to < 1 || to > pages });
  const number = Object.assign(element("input"), { type: "number", min: 1, max: pages, value: page, ariaLabel: "Page" });
  number.onchange = () => go({ page: number.value, open: "" });
  byId("pager").replaceChildren(...(pages > 1 ? [step("Previous", page - 1), number, `of ${pages.toLocaleString("en")}`, step("Next", page + 1)] : []));
  byId("pager").children[hadFocus]?.focus();
}

function opener(className, numbers, ...children) {
  const made = button(className, () => openReadings(numbers), children);
  made.dataset.numbers = numbers.join(",");
  return made;
}

function drawList(grid, keepPlace) {
  const focused = list.contains(document.activeElement) && document.activeElement.dataset.numbers;
  list.replaceChildren(...(grid ? [gridOf(found.readings)] : found.readings.map(rowOf)));
  if (!keepPlace) [list.scrollTop, listPlace] = [0, null];
  if (focused) list.querySelector(`[data-numbers="${focused}"]`)?.focus();
}

function rowOf(reading) {
  const notes = [reading.model, repeatOf(run, reading), reading.outcome !== "ok" && reading.outcome];
  const { in: kind, before, text, after } = reading.found ?? {};
  const match = (text || after) && element("small", "excerpt", text && element("i", "", `${KINDS_OF_TEXT[kind]}: `),
    element("bdi", "", before, text && element("mark", "match", text), after));
  const about = element("span", "", isolated(reading.item), element("small", "", joined(notes)), match);
  return opener("row", [reading.number], about, run.noun !== "call" && readingMark(run, reading.grade, reading.outcome));
}

function gridOf(readings) {
  const models = run.models.filter((model) => readings.some((each) => each.model === model));
  const rows = [...new Set(readings.map((each) => each.item))].map((item) => {
    const ofItem = readings.filter((each) => each.item === item);
    const cells = models.map((model) => ofItem.filter((each) => each.model === model));
    const across = cells.filter((cell) => cell.length).map((cell) => cell[0].number);
    const cellOf = (each) => Object.assign(opener(each.matches ? "cell" : "cell other", [each.number], readingMark(run, each.grade, each.outcome)), {
      title: present([each.model, repeatOf(run, each), each.outcome]).join(", "),
    });
    return element("tr", "", element("th", "", opener("name", across, isolated(item))), cells.map((cell) => element("td", "", cell.map(cellOf))));
  });
  // A long name is best broken after a slash.
  const titles = ["item", ...models].map((title) =>
    element("span", "", element("bdi", "", title.split(/(?<=\/)/).map((part) => [part, element("wbr")]))));
  return table(models.length > MOST_LEVEL_HEADINGS ? "matrix-grid crowded" : "matrix-grid", titles, rows);
}

// Only one button of the list takes a Tab, so the reading is the next stop.
function markOpened(grid) {
  const wasShown = list.checkVisibility();
  if (wasShown) listPlace = { top: list.scrollTop, left: list.scrollLeft };
  viewer.classList.toggle("as-grid", grid);
  viewer.classList.toggle("is-reading", opened.length > 0);
  const isBack = !wasShown && list.checkVisibility();
  if (opened.length) lastOpened = opened;
  const all = [...list.querySelectorAll("button")];
  const isAmong = (numbers) => (each) => numbers.includes(Number(each.dataset.numbers));
  const stop = all.find((each) => each === document.activeElement) ?? all.find(isAmong(isBack ? lastOpened : opened)) ?? all[0];
  for (const each of all) {
    each.tabIndex = each === stop ? 0 : -1;
    if (isAmong(opened)(each)) each.setAttribute("aria-current", "true");
    else each.removeAttribute("aria-current");
  }
  if (isBack && listPlace) list.scrollTo(listPlace);
  if (isBack) stop?.focus({ preventScroll: true });
  if (changed("opened", opened) && stop) bringIntoView(stop);
}

// The grid's headings stay in place while it scrolls, and must not cover the button.
function bringIntoView(target) {
  const corner = list.querySelector("thead th");
  const isName = target.classList.contains("name");
  list.style.scrollPadding = corner ? `${corner.offsetHeight}px 0 0 ${isName ? 0 : corner.offsetWidth}px` : "";
  target.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function neighbour(from, key) {
  const all = [...list.querySelectorAll("button")];
  const by = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[key];
  const row = from.closest("tr");
  if (!row || key === "ArrowLeft" || key === "ArrowRight") return all[all.indexOf(from) + by];
  const other = by > 0 ? row.nextElementSibling : row.previousElementSibling;
  return by && other?.querySelectorAll("button")[[...row.querySelectorAll("button")].indexOf(from)];
}

byId("list").onkeydown = (event) => {
  const next = event.altKey ? null : neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  bringIntoView(next);
  if (!isNarrow.matches) next.click();
};
