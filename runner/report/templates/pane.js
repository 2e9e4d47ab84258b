// The viewer's pane, which shows one reading, or several readings of one item side by side.
"use strict";

function drawReadings(shown, filters) {
  const isOther = changed("numbers", opened);
  const search = [filters.get("q"), filters.get("in")];
  const isOtherSearch = changed("search", search);
  if (!changed("reading", [shown?.readings, opened, search])) return;
  const hadFocus = pane.contains(document.activeElement) || (isNarrow.matches && isOther);
  pane.replaceChildren(...present(shown ? describeItem(shown) : []));
  pane.dataset.numbers = opened.join(",");
  markMatches(filters);
  if (isOther) pane.scrollTop = 0;
  if (isOther || isOtherSearch) showMatch(0);
  if (hadFocus && shown) pane.focus({ preventScroll: true });
}

function describeItem(shown) {
  let readings = opened.flatMap((number) => shown.readings.filter((each) => each.number === number));
  // In a pick, the models that are kept side by side may not have been asked this item.
  if (!readings.length && opened.length > 1) readings = shown.readings.slice(0, 1);
  if (!readings.length) throw new Error(`This run has no reading ${opened[0]}.`);
  const asked = (reading) => [itemAsSeen(shown.item, reading), reading.variant ?? 0];
  const isShared = readings.every((each) => asked(each).every((part, place) => part === asked(readings[0])[place]));
  const columns = readings.map((reading) => element("div", "reply",
    element("h3", "", isolated(reading.model)),
    !isShared && describeQuestion(...asked(reading), source.imageUrl),
    describeGrading(run, reading, asked(reading)[0]),
    describeReply(reading, promptOf(...asked(reading))),
    source.label && run.takes_labels && reading.score !== undefined && labeller(reading, shown.readings, readings.length === 1)));
  const title = [run.noun === "call" && "Call ", searchable("prompts", isolated(shown.item.id))];
  return [
    element("p", "steps", button("plain", backToTheList, "Back to the list"),
      button("plain", () => move(-1), "Previous"), button("plain", () => move(1), "Next")),
    element("h2", "", title, " ", element("span", "quiet about", joined(slicesOf(shown.item)))),
    shown.readings.length > 1 && beside(shown.readings),
    isShared && describeQuestion(...asked(readings[0]), source.imageUrl),
    element("div", "replies", columns),
    textFold("Reference answer", false, shown.item.reference),
  ];
}

function beside(readings) {
  const chips = readings.map((each) => {
    const isOpen = opened.includes(each.number);
    const numbers = isOpen ? opened.filter((number) => number !== each.number) : [...opened, each.number];
    const chip = button("chip", () => numbers.length && openReadings(numbers),
      joined([each.model, repeatOf(run, each)]), " ", readingMark(run, each.score, each.outcome));
    chip.setAttribute("aria-pressed", isOpen);
    return chip;
  });
  return fold("Side by side", readings.length <= 8 || opened.length > 1, element("p", "beside", chips));
}
