// Highlights a search's matches in the open reading, and steps through them.
"use strict";

const MOST_MATCHES = 300; // In one text. A search for "e" would otherwise take seconds to draw.

let matchMarks = [], matchPlace = 0;

function spansOf(text, wanted) {
  const [searched, spans] = [caseless(text), []];
  for (let at = searched.indexOf(wanted); at >= 0 && spans.length < MOST_MATCHES; at = searched.indexOf(wanted, at + wanted.length)) {
    spans.push([at, at + wanted.length]);
  }
  return spans;
}

function markMatches(filters) {
  const wanted = caseless(filters.get("q") ?? "");
  for (const each of pane.querySelectorAll("mark.match")) each.replaceWith(...each.childNodes);
  const texts = wanted ? searchedKinds(filters).flatMap((kind) => [...pane.querySelectorAll(`[data-searched-in="${CSS.escape(kind)}"]`)]) : [];
  matchPlace = 0;
  matchMarks = texts.flatMap((each) => {
    each.finish?.();
    // Formatting hides some of what was written, such as "\boxed", so such a match is shown raw.
    if (each.draw && !spansOf(each.textContent, wanted).length && spansOf(each.text, wanted).length) {
      each.draw(true);
      each.dataset.note = "This is shown raw, because formatting would hide the match.";
    }
    return markSpans(each, spansOf(each.textContent, wanted), "match");
  });
  byId("next-match").hidden = !matchMarks.length;
  drawMatchPlace();
}

function drawMatchPlace() {
  byId("next-match").replaceChildren(`Match ${matchPlace + 1} of ${matchMarks.length.toLocaleString("en")}`, element("kbd", "", "m"));
  matchMarks.forEach((each, place) => each.classList.toggle("current", place === matchPlace));
}

function showMatch(by) {
  if (!matchMarks.length) return;
  matchPlace = (matchPlace + by) % matchMarks.length;
  drawMatchPlace();
  reveal(matchMarks[matchPlace]);
}

byId("next-match").onclick = () => showMatch(1);
