// Labels a run's random sample, one reading at a time. The address holds the place in it.
"use strict";

const LOOK_AGAIN_MS = 1000;
const source = serverSource(byId("labelling").dataset.api);
const [pane, notice, share] = ["reading", "notice", "share"].map(byId);
let sample = [], shown = null, timer;

async function attempt(work, preface = "") {
  try {
    await work();
  } catch (error) {
    notice.textContent = preface + error.message;
  }
}

async function start() {
  notice.textContent = "Reading the run…";
  shown = null;
  const drawn = await source.ask("/sample");
  sample = drawn.readings;
  notice.textContent = sample.length ? "" : "This run has no sample yet. Draw one.";
  if (drawn.size) byId("draw").elements.size.value = drawn.size;
  const named = parseInt(new URLSearchParams(location.hash.slice(1)).get("at")) - 1;
  if (sample.length) await show(sample[named] ? named : Math.max(0, sample.findIndex((each) => each.label === null)));
  await showScores();
}

// A key counts only for the reading that is on the screen, so none is taken while one is on its way.
async function withoutKeys(ask) {
  const place = shown;
  shown = null;
  try {
    return await ask();
  } finally {
    shown = place;
  }
}

async function show(place) {
  const { item, reading } = await withoutKeys(() => source.ask(`/sample/${sample[place].number}?wait=0`));
  const seen = itemAsSeen(item, reading);
  const demands = [...Object.keys(seen.expected), ...seen.criteria.map((each) => each.name)];
  pane.replaceChildren(...present([
    element("h2", "", "Item ", isolated(item.id)),
    element("div", "replies",
      element("div", "reply", describeQuestion(seen, reading.variant, source.imageUrl, true)),
      element("div", "reply",
        describeReply(reading),
        demands.length > 0 && fold("What was asked for", true, element("ul", "about", demands.map((name) =>
          element("li", "", Object.hasOwn(seen.expected, name) && [isolated(name), ": "], demandOf(seen, name))))),
        textFold("Reference answer", false, seen.reference))),
  ]));
  const { label } = sample[place];
  const done = sample.filter((each) => each.label !== null).length;
  byId("place").textContent = `${place + 1} of ${sample.length} · ${done} labelled${label === null ? "" : ` · this one ${label}`}`;
  pane.hidden = byId("keys").hidden = false;
  history.replaceState(null, "", `#at=${place + 1}`);
  scrollTo(0, 0);
  shown = place;
}

async function give(label) {
  const place = shown;
  await withoutKeys(() => source.label(sample[place].number, label, true));
  sample[place].label = label;
  const left = sample.map((_, step) => (place + step) % sample.length).find((each) => sample[each].label === null);
  notice.textContent = left === undefined ? "The whole sample is labelled." : "";
  await show(left ?? place);
  await showScores();
}

async function showScores() {
  const run = await source.about();
  const figure = (value) => value?.toFixed(3) ?? "–";
  const rows = run.leaderboard.map((row) => element("tr", "",
    element("th", "", isolated(row.variant ? `${row.model} [${row.variant}]` : row.model)),
    element("td", "", figure(row.graded === row.readings ? row.score : null)),
    element("td", "", element("b", "", figure(row.corrected?.score)),
      element("small", "", row.corrected?.interval.map((end) => end.toFixed(2)).join("–")))));
  const head = element("tr", "", ["model", "score", run.current ? "corrected" : "updating…"].map((title) => element("th", "", title)));
  byId("scores").replaceChildren(element("table", "", element("thead", "", head), element("tbody", "", rows)));
  byId("scores").hidden = false;
  clearTimeout(timer);
  if (!run.current) timer = setTimeout(attempt, LOOK_AGAIN_MS, showScores);
}

function press(key) {
  if (shown === null) return;
  const [label, by] = [own({ y: 1, n: 0, x: null }, key), own({ j: 1, k: -1 }, key)];
  if (label !== undefined) attempt(() => give(label), "The label may not be saved. ");
  else if (by && sample[shown + by]) attempt(() => show(shown + by).then(() => notice.replaceChildren()));
  else if (key === "p") setTimeout(() => share.focus());
}

addEventListener("keydown", (event) => {
  if (!(event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input"))) press(event.key);
});
addEventListener("hashchange", () => attempt(start));
byId("keys").onclick = ({ target }) => press(target.closest("button")?.value);
share.onkeydown = (event) => {
  if (event.key !== "Enter" || !share.value || !share.reportValidity() || shown === null) return;
  const label = Number(share.value);
  share.value = "";
  share.blur();
  attempt(() => give(label), "The label may not be saved. ");
};
byId("draw").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  attempt(async () => {
    notice.textContent = "Drawing…";
    const { warnings } = await source.send("POST", "/sample", { size: Number(event.target.elements.size.value) });
    history.replaceState(null, "", location.pathname);
    await start();
    notice.textContent = warnings.join(" ");
  });
};
attempt(start);
