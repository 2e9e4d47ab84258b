// The report's own controls.
"use strict";

const CHOICES = "#choices?";
const COLUMNS_ON_PAPER = 14;
const switches = [...document.querySelectorAll("select[data-switch]")];

function showChoices() {
  const chosen = location.hash.startsWith(CHOICES) && new URLSearchParams(location.hash.slice(CHOICES.length));
  for (const select of switches) {
    if (chosen) select.selectedIndex = Math.max(0, [...select.options].findIndex((each) => each.value === chosen.get(select.dataset.switch)));
    const views = select.closest("div").querySelectorAll("[data-view]");
    views.forEach((view, place) => { view.hidden = place !== select.selectedIndex; });
  }
}

for (const select of switches) {
  select.onchange = () => {
    const chosen = switches.filter((each) => each.selectedIndex).map((each) => [each.dataset.switch, each.value]);
    history.replaceState(null, "", CHOICES + new URLSearchParams(chosen));
    showChoices();
  };
}
for (const image of document.querySelectorAll("img[data-image]")) image.src = images[`${image.dataset.image}/1`] ?? images[image.dataset.image] ?? "";
for (const each of document.querySelectorAll("[data-if-served]")) each.hidden = !isServed;
for (const each of document.querySelectorAll("[data-unless-served]")) each.hidden = isServed;
for (const each of document.querySelectorAll(".scroll, .defaults, .dispute pre")) each.tabIndex = 0;
if (location.hash.startsWith(CHOICES)) byId("choices")?.scrollIntoView();

// Paper cannot scroll, so a wide coloured table is printed as several, each with the rows' names.
function splitForPaper() {
  for (const table of document.querySelectorAll(".heat:not(.matrix, .on-screen, .on-paper)")) {
    const columns = table.rows[0].cells.length - 1;
    if (columns <= COLUMNS_ON_PAPER) continue;
    const width = Math.ceil(columns / Math.ceil(columns / COLUMNS_ON_PAPER));
    for (let first = 1; first <= columns; first += width) {
      const part = table.cloneNode(true);
      for (const row of [...part.rows]) {
        row.replaceChildren(row.cells[0], ...[...row.cells].slice(first, first + width));
        if (row.querySelector("td") && !row.querySelector("td:not(:empty)")) row.remove();
      }
      part.style.setProperty("--columns", width);
      part.classList.add("on-paper");
      table.parentElement.append(part);
    }
    table.classList.add("on-screen");
  }
}

matchMedia("print").addEventListener("change", splitForPaper);
// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  splitForPaper();
  const folded = [...document.querySelectorAll("main details:not([open])")];
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => { each.open = false; }), { once: true });
});
for (const event of ["pageshow", "popstate"]) addEventListener(event, showChoices);
