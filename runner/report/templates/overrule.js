// Overrules a grade with a label, on the server's pages.
"use strict";

const unsaved = new Map(); // For each reading whose label failed, what to say until one is saved.
const labelled = new Set(); // The readings that have been given a label since the page loaded.
let saving = Promise.resolve(), beforeLabel;

function labeller(reading, ofItsItem, hasKeys) {
  if (!run.can_label) {
    const link = Object.assign(element("a", "", "give the token"), { href: viewer.dataset.labelAt });
    return element("p", "quiet about labeller", "If this grade is wrong, ", link, " to overrule it.");
  }
  const give = (label) => overrule(reading, ofItsItem, label);
  const choice = (text, label, key) => Object.assign(
    button("plain", () => give(label), text, hasKeys && element("kbd", "", key)), { value: hasKeys ? key : "" });
  const share = Object.assign(element("input"), { type: "number", min: 0, max: 1, step: "any", placeholder: "0–1", ariaLabel: "A label from 0 to 1" });
  share.onchange = () => share.value && share.reportValidity() && give(Number(share.value));
  const score = element("small");
  score.dataset.scoreOf = reading.model;
  return element("p", "labeller", reading.outcome === "unclear" ? "Is it right? " : "Overrule: ",
    choice("Right", 1, "y"), choice("Wrong", 0, "n"), share, reading.overrules && choice("Remove the label", null, "x"), score);
}

// Drawn apart from the reading, which keeps its folds and typing while a run's scores move.
function drawScores() {
  for (const place of pane.querySelectorAll("[data-score-of]")) {
    const row = run.leaderboard.find((each) => rowLabel(each) === place.dataset.scoreOf);
    const isWhole = row && row.score !== null && row.graded === row.readings;
    place.replaceChildren(...present([isWhole && ["The model’s score is ", element("b", "", row.score.toFixed(3)),
      row.overruled > 0 && `, with ${counted(row.overruled, "grade")} overruled`,
      row.corrected && `; corrected by the sample, ${row.corrected.score.toFixed(3)}`, "."]]));
  }
}

// The new grade may move the reading in the list, so `move` goes by the list as it was.
function overrule(reading, ofItsItem, label) {
  if (beforeLabel?.place !== placeNow()) beforeLabel = { place: placeNow(), numbers: listed() };
  labelled.add(reading.number);
  saving = saving.then(() => save(reading, ofItsItem, label));
  if (stateNow().get("show") === "unclear" && label !== null && opened.length === 1) openNextUnclear(reading);
}

function openNextUnclear(reading) {
  const place = listed().indexOf(reading.number);
  const next = [...listed().slice(place + 1), ...listed()].find((number) => !labelled.has(number));
  if (next !== undefined) go({ open: next }); // As a step, so that Back returns to the labelled one.
}

async function save({ number, item, model }, before, label) {
  tell("Saving the label…");
  byId("shared-label").replaceChildren();
  try {
    await source.label(number, label, false);
    unsaved.delete(number);
  } catch (error) {
    unsaved.set(number, `The label of ${model} on ${item} may not be saved. ${error.message}`);
    labelled.delete(number);
    return tell([...unsaved.values()].join(" "));
  }
  // The next label does not wait for this, which is slow on a large run. `follow` reports a failure.
  source.itemOnceSaved(number).then(({ readings }) => tellOfOthers(number, item, before, readings), () => {}).then(() => {
    found.current = false;
    follow(true);
  });
}

// A label belongs to a reply, so it also changes every reading of the item that has the same reply.
function tellOfOthers(number, item, before, after) {
  const labelOf = (each) => (each?.overrules ? each.label : null);
  const { reply } = after.find((each) => each.number === number);
  const others = after.filter((each) => each.number !== number && each.reply === reply &&
    labelOf(each) !== labelOf(before.find((old) => old.number === each.number)));
  if (!others.length) return;
  const names = new Intl.ListFormat("en").format(others.map((each) => present([each.model, repeatOf(run, each)]).join(" in ")));
  byId("shared-label").replaceChildren(`That also changed ${names}, which gave the same reply to `, isolated(item), ".");
}

// A report's figures were worked out before the labels, so it is fetched again when the viewer closes.
async function renewReport() {
  if (!labelled.size) return;
  document.body.classList.add("out-of-date");
  await saving;
  if (!isViewing() && labelled.size) location.reload();
  else document.body.classList.remove("out-of-date");
}
