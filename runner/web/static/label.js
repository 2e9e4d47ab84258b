// Labels a run's random sample, one reading at a time. The address holds the place in it.
"use strict";

const LOOK_AGAIN_MS = 1000;
const READ_AHEAD = 3; // This many readings are loaded early, so that the next one shows at once.
const LABEL_OF_KEY = { y: 1, n: 0, x: null };
const STEP_OF_KEY = { j: 1, k: -1 };

const source = serverSource(byId("labelling").dataset.api);
const [pane, notice, share, scores] = ["reading", "notice", "share", "scores"].map(byId);
const loading = new Map(); // The readings that were asked for early, by number.
const unsaved = new Map(); // For each place whose label failed, what to say until one is saved.
const actions = []; // What the keys asked for and is not done yet. The first is under way.
let sample = [], shown = null, saving = Promise.resolve(), savesLeft = 0, retryTimer, scoresTimer;

const isUnlabelled = (entry) => entry.label === null;
const say = (text = "") => notice.replaceChildren(...withCode([...unsaved.values(), text].join(" ").trim()));
const sayIfWhole = () => say(sample.some(isUnlabelled) ? "" : "The whole sample is labelled.");

// Keys take effect in the order in which they were pressed, each on the reading that the one before
// it led to. If a reading fails to load, the keys that were meant for it must not reach another.
async function inTurn(action) {
  if (actions.push(action) > 1) return;
  try {
    for (; actions.length; actions.shift()) await actions[0]();
  } catch (error) {
    say(error.message + (actions.length > 1 ? " The keys that you pressed since then were ignored." : ""));
    actions.length = 0;
  }
}

async function start() {
  clearTimeout(retryTimer);
  if (!notice.textContent) say("Loading the run…");
  try {
    await saving;
    const drawn = await source.ask("/sample");
    [sample, shown] = [drawn.readings.map((each) => ({ ...each, saved: each.label })), null];
    if (drawn.size) byId("draw").elements.size.value = drawn.size;
    const named = parseInt(new URLSearchParams(location.hash.slice(1)).get("at")) - 1;
    if (sample.length) await show(sample[named] ? named : Math.max(0, sample.findIndex(isUnlabelled)));
  } catch (error) {
    retryTimer = setTimeout(inTurn, LOOK_AGAIN_MS, start);
    throw error;
  }
  say(sample.length ? "" : "This run has no sample yet. Draw one.");
  revealScores(!sample.some(isUnlabelled));
}

function load({ number }) {
  if (!loading.has(number)) {
    loading.set(number, source.ask(`/sample/${number}?wait=0`));
    loading.get(number).catch(() => loading.delete(number));
  }
  return loading.get(number);
}

const unlabelledFrom = (place) => sample.map((_, step) => (place + step) % sample.length).filter((each) => isUnlabelled(sample[each]));

async function show(place) {
  const { item, reading } = await load(sample[place]);
  loading.delete(sample[place].number);
  const seen = itemAsSeen(item, reading);
  const demands = [...Object.keys(seen.expected), ...seen.criteria.map((each) => each.name)];
  pane.replaceChildren(...present([
    element("h2", "", "Item ", isolated(item.id)),
    element("div", "replies",
      element("div", "reply", describeQuestion(seen, reading.variant, source.imageUrl, true)),
      element("div", "reply",
        describeReply(reading),
        demands.length > 0 && fold("Expected answer", true, element("ul", "about", demands.map((name) =>
          element("li", "", Object.hasOwn(seen.expected, name) && [isolated(name), ": "], demandOf(seen, name))))),
        textFold("Reference answer", false, seen.reference))),
  ]));
  shown = place;
  showPlace();
  pane.hidden = byId("keys").hidden = false;
  history.replaceState(null, "", `#at=${place + 1}`);
  scrollTo(0, 0);
  for (const ahead of unlabelledFrom(place + 1).slice(0, READ_AHEAD)) load(sample[ahead]);
}

function showPlace() {
  if (shown === null) return;
  const { label } = sample[shown];
  const done = sample.length - sample.filter(isUnlabelled).length;
  byId("place").textContent = `${shown + 1} of ${sample.length} · ${done} labelled${label === null ? "" : ` · this one ${label}`}`;
}

// The next reading does not wait for the label to be saved.
async function give(label) {
  if (shown === null) return;
  const [place, wasWhole] = [shown, !sample.some(isUnlabelled)];
  const entry = Object.assign(sample[place], { label });
  savesLeft += 1;
  saving = saving.then(() => save(entry, place, label));
  showPlace();
  const [next] = unlabelledFrom(place);
  revealScores(next === undefined && !wasWhole);
  sayIfWhole();
  if (next !== undefined && next !== place) await show(next);
}

async function save(entry, place, label) {
  try {
    await source.label(entry.number, label, true);
    entry.saved = label;
    if (unsaved.delete(place)) sayIfWhole();
  } catch (error) {
    if (entry.label === label) entry.label = entry.saved; // So it is offered again.
    unsaved.set(place, `The label of reading ${place + 1} may not be saved. ${error.message}`);
    showPlace();
    say();
  }
  savesLeft -= 1;
}

// A score that moved after a label would tell whose reply that was. So each label hides the scores,
// until the sample is finished or the labeller asks for them.
function revealScores(isRevealed) {
  clearTimeout(scoresTimer);
  byId("reveal").hidden = isRevealed;
  scores.hidden = true;
  scores.replaceChildren();
  if (isRevealed) loadScores();
}

async function loadScores() {
  let run;
  try {
    await saving;
    run = await source.about();
  } catch (error) {
    say(error.message);
  }
  if (!byId("reveal").hidden) return; // A label was given meanwhile.
  clearTimeout(scoresTimer);
  if (!run?.current) scoresTimer = setTimeout(loadScores, LOOK_AGAIN_MS);
  if (!run) return;
  const figure = (value) => value?.toFixed(3) ?? "–";
  const rows = run.leaderboard.map((row) => element("tr", "",
    element("th", "", isolated(rowLabel(row))),
    element("td", "", figure(row.graded === row.readings ? row.score : null)),
    element("td", "", element("b", "", figure(row.corrected?.score)),
      element("small", "", row.corrected?.interval.map((end) => end.toFixed(2)).join("–")))));
  scores.replaceChildren(table("", ["model", "score", run.current ? "corrected" : "updating…"], rows));
  scores.hidden = false;
}

async function step(by) {
  if (shown === null || !sample[shown + by]) return;
  await show(shown + by);
  say();
}

function press(key) {
  if (Object.hasOwn(LABEL_OF_KEY, key)) inTurn(() => give(LABEL_OF_KEY[key]));
  else if (Object.hasOwn(STEP_OF_KEY, key)) inTurn(() => step(STEP_OF_KEY[key]));
  else if (key === "p") share.focus();
  else return false;
  return true;
}

// The page's fields take only numbers, so the letter keys also work while one has the focus.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || !sample.length) return;
  const key = event.key.toLowerCase();
  const isTaken = press(key);
  if (isTaken) event.preventDefault();
  if (key === "escape" || (isTaken && key !== "p")) {
    share.value = "";
    if (event.target.matches("input")) event.target.blur();
  }
});
addEventListener("hashchange", () => inTurn(start));
addEventListener("beforeunload", (event) => { if (savesLeft) event.preventDefault(); });
byId("keys").onclick = ({ target }) => press(target.closest("button")?.value);
byId("reveal").querySelector("button").onclick = () => revealScores(true);
share.onkeydown = (event) => {
  if (event.key !== "Enter" || !share.value || !share.reportValidity()) return;
  const label = Number(share.value);
  share.value = "";
  share.blur();
  inTurn(() => give(label));
};
byId("draw").inert = false; // It starts inert, because submitting it before now would only reload the page.
byId("draw").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  const size = Number(event.target.elements.size.value);
  inTurn(async () => {
    say("Drawing…");
    const { warnings } = await source.send("POST", "/sample", { size });
    history.replaceState(null, "", location.pathname);
    await start();
    say(warnings.join(" "));
  });
};
inTurn(start);
