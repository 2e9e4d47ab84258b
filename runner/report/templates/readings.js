// The drill-down. Its filters live in the address, so that any view can be linked to.
// Text from models and suites reaches the page only as text nodes.
"use strict";

const PREFIX = "#readings?";
const ROWS_AT_A_TIME = 200;
const SHOWS = ["missed", "right", "truncated", "refused", "unparsable", "unscored", "failed"];

const byId = (id) => document.getElementById(id);
const images = JSON.parse(byId("images").textContent);
const [viewer, form, list] = ["viewer", "filters", "list"].map(byId);
let loading;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

// Names such as "constructor" are anybody's to use, so lookups must not reach the prototype.
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const filtersNow = () => new URLSearchParams(location.hash.slice(PREFIX.length));

async function load() {
  const bytes = Uint8Array.from(atob(byId("packed-readings").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const run = await new Response(stream).json();
  const rank = new Map(run.models.map((model, place) => [model, place]));
  run.readings.sort((one, other) => rank.get(one.model) - rank.get(other.model));
  const slices = Object.values(run.items).flatMap((item) => slicesOf(item));
  const options = {
    model: run.models,
    field: new Set(run.readings.flatMap((reading) => Object.keys(reading.grades ?? {}))),
    slice: [...new Set(slices)].sort(),
    item: Object.keys(run.items),
    show: SHOWS,
  };
  for (const [name, values] of Object.entries(options)) {
    const select = form.querySelector(`[name=${name}]`);
    select.add(new Option("all", ""));
    for (const value of values) select.add(new Option(value, value));
    select.parentElement.hidden = select.length === 1;
  }
  return run;
}

const slicesOf = (item) => Object.entries(item.slices).map((pair) => pair.join("="));

// The grade that the filters ask about. For a rate, 1 means that the mistake was avoided.
function gradeOf(reading, filters) {
  if (filters.has("rate")) return 1 - own(reading.rates, filters.get("rate"));
  if (filters.has("field")) return own(reading.grades, filters.get("field")) ?? NaN;
  if (filters.has("area")) return own(reading.areas, filters.get("area")) ?? NaN;
  return reading.score ?? NaN;
}

function matches(run, reading, filters) {
  const grade = gradeOf(reading, filters);
  const cell = () => own(reading.classes, filters.get("field")) ?? [];
  const shows = { missed: grade < 1, right: grade >= 1, unscored: reading.score === undefined };
  return [...filters].every(([name, value]) => {
    switch (name) {
      case "model": case "item": return reading[name] === value;
      case "field": case "area": case "rate": return !Number.isNaN(grade);
      case "slice": return slicesOf(run.items[reading.item]).includes(value);
      case "show": return own(shows, value) ?? reading.outcome === value;
      case "expected": return cell()[0] === value;
      case "answer": return cell()[1] === value;
      case "repeat": return (reading.repeat ?? 0) === Number(value);
      case "sighted": return !run.blind.includes(reading.model);
      default: return true;
    }
  });
}

function mark(grade) {
  if (Number.isNaN(grade)) return element("b", "faint", "–");
  if (grade >= 1) return element("b", "right", "✓");
  return grade > 0 ? element("b", "warn", grade.toFixed(2)) : element("b", "wrong", "✗");
}

function setFilter(name, value) {
  const filters = filtersNow();
  const dependent = name === "field" ? ["expected", "answer", "area", "rate"] : [];
  for (const each of [name, ...dependent]) filters.delete(each);
  if (value) filters.set(name, value);
  history.replaceState(null, "", PREFIX + filters);
  follow();
}

async function follow() {
  if (!location.hash.startsWith(PREFIX)) return viewer.close();
  const run = await (loading ??= load());
  const filters = filtersNow();
  const selects = [...form.querySelectorAll("select")];
  for (const select of selects) select.value = filters.get(select.name) ?? "";
  const others = [...filters].filter(([name]) => !selects.some((each) => each.name === name));
  byId("chips").replaceChildren(...others.flatMap(([name, value]) => {
    if (name === "sighted" && !run.blind.length) return [];
    const text = name === "sighted" ? "without blind models" : `${name}: ${value}`;
    return Object.assign(element("button", "chip", `${text} ×`), { onclick: () => setFilter(name) });
  }));
  const found = run.readings.filter((reading) => matches(run, reading, filters));
  const worstFirst = (reading) => (gradeOf(reading, filters) + 1 || 0);
  if (filters.size) found.sort((one, other) => worstFirst(one) - worstFirst(other));
  const missed = found.filter((reading) => gradeOf(reading, filters) < 1).length;
  const plural = found.length === 1 ? "" : "s";
  byId("count").textContent =
    `${found.length.toLocaleString("en")} reading${plural}, ${missed.toLocaleString("en")} missed`;
  list.replaceChildren();
  byId("reading").replaceChildren();
  addRows(run, found, filters);
  if (!viewer.open) viewer.showModal();
  list.scrollTop = 0;
  list.firstElementChild?.click();
}

function addRows(run, readings, filters) {
  for (const reading of readings.slice(0, ROWS_AT_A_TIME)) {
    const notes = [reading.model, repeatOf(run, reading), reading.outcome !== "ok" && reading.outcome];
    const about = element("span", "", reading.item, element("small", "", joined(notes)));
    const row = element("button", "row", about, mark(gradeOf(reading, filters)));
    row.onclick = () => {
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      row.setAttribute("aria-current", "true");
      byId("reading").replaceChildren(...describe(run, reading).flat().filter(Boolean));
    };
    list.append(row);
  }
  const rest = readings.slice(ROWS_AT_A_TIME);
  if (rest.length) {
    const more = element("button", "more", `Show more (${rest.length.toLocaleString("en")} left)`);
    more.onclick = () => { more.remove(); addRows(run, rest, filters); };
    list.append(more);
  }
}

const joined = (parts) => parts.filter(Boolean).join(" · ");
const repeatOf = (run, reading) => run.repeats > 1 && `repeat ${reading.repeat ?? 0}`;

function describe(run, reading) {
  const item = run.items[reading.item];
  const variant = reading.variant ?? 0;
  const [error, ...trace] = (reading.error ?? "").split("\n");
  const isConversation = Boolean(reading.transcript?.[0].user);
  const facts = [
    reading.score !== undefined && `score ${reading.score.toFixed(2)}`,
    reading.outcome !== "ok" && reading.outcome,
    repeatOf(run, reading),
    reading.cost_usd !== undefined && `$${reading.cost_usd.toFixed(5)}`,
    reading.latency_s !== undefined && `${reading.latency_s.toFixed(2)} s`,
    ...slicesOf(item),
  ];
  return [
    element("h3", "", `${reading.item} `, element("span", "quiet", reading.model)),
    element("p", "quiet", joined(facts)),
    reading.error && element("p", "wrong", error),
    trace.length > 0 && fold("Traceback", true, element("pre", "", trace.join("\n"))),
    (item.images[variant] ?? []).map((digest) => showImage(element("img"), digest)),
    gradeTable(run, reading, item),
    reading.transcript && fold("Transcript", true, reading.transcript.flatMap(describeTurn)),
    !isConversation && (reading.reply || !reading.tool_calls) && textFold("Reply", true, reading.reply),
    !isConversation && textFold("Tool calls", true, reading.tool_calls?.join("\n")),
    Object.entries(reading.extra ?? {}).map(([name, text]) => textFold(`Extra: ${name}`, true, text)),
    textFold("Reasoning", !reading.reply, reading.reasoning),
    textFold("What the judge said", true, reading.judge_reply),
    textFold("Prompt", !item.images[variant]?.length, reading.prompt ?? item.prompts[variant]),
    textFold("Reference answer", false, item.reference),
  ];
}

function gradeTable(run, reading, item) {
  const names = new Set([...Object.keys(item.expected), ...Object.keys(reading.grades ?? {})]);
  const rows = [...names].map((name) => {
    const criterion = item.criteria.find((each) => each.name === name);
    const statement = criterion && (criterion.judge ?? criterion.contains ?? criterion.regex);
    const kind = joined([
      run.canaries.includes(name) && "canary",
      criterion?.area, criterion?.required && "required", criterion?.forbid && "forbidden",
    ]);
    const reason = own(reading.reasons, name);
    const parts = Object.entries(own(reading.parts, name) ?? {}).map((pair) => pair.join(" "));
    return element("tr", "",
      element("td", "", mark(own(reading.grades, name) ?? NaN)),
      element("td", "", name, element("small", "", kind)),
      element("td", "", statement ?? asText(own(reading.expected ?? item.expected, name))),
      element("td", "", asText(own(reading.given, name)), reason && element("i", "", reason),
        parts.length > 0 && element("small", "", joined(parts))));
  });
  const found = reading.reasons ? "answer, or the reason for the grade" : "answer";
  const titles = ["", "", "expected", found].map((title) => element("th", "", title));
  const head = element("thead", "", element("tr", "", titles));
  return rows.length && element("table", "", head, element("tbody", "", rows));
}

function describeTurn(turn) {
  const calls = turn.calls.map((call) => {
    const tags = [call.kind, call.shows && `shows ${call.shows}`, call.state && `now ${call.state}`];
    const title = [element("code", "", `${call.tool} ${call.arguments}`), " ",
      element("span", call.kind === "disruptive" ? "warn" : "quiet", joined(tags))];
    return call.result ? fold(title, false, element("pre", "", call.result)) : element("p", "", title);
  });
  return [turn.user && element("p", "quiet", `User: ${turn.user}`), turn.text && element("pre", "", turn.text), ...calls,
    turn.notice && element("p", "quiet", turn.notice)];
}

function fold(title, open, content) {
  return Object.assign(element("details", "", element("summary", "", title), content), { open });
}

function textFold(title, open, text) {
  return typeof text === "string" && fold(title, open, element("pre", "", text || "(empty)"));
}

function showImage(image, digest) {
  return Object.assign(image, { src: images[digest] ?? "", alt: image.alt || "The item’s image" });
}

for (const image of document.querySelectorAll("img[data-image]")) showImage(image, image.dataset.image);
for (const select of document.querySelectorAll("select[data-switch]")) {
  select.onchange = () => select.closest("div").querySelectorAll("[data-view]")
    .forEach((view, place) => { view.hidden = place !== select.selectedIndex; });
}
form.onchange = (event) => setFilter(event.target.name, event.target.value);
viewer.onclick = (event) => { if (event.target === viewer) viewer.close(); };
viewer.onclose = () => {
  if (location.hash.startsWith(PREFIX)) history.replaceState(null, "", location.href.split("#")[0]);
};
list.onkeydown = (event) => {
  const row = document.activeElement;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (next) { event.preventDefault(); next.focus(); next.click(); }
};
addEventListener("hashchange", follow);
follow();
