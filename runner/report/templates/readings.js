// The viewer of readings: its state, and moving about in it. All that it shows follows from the
// address, so any view can be linked to. listing.js and pane.js draw its two halves.
"use strict";

const PREFIX = "#readings?";
const OF_THE_VIEW = ["view", "page", "open", "raw"];
const LOOK_AGAIN_MS = 1000;
const MOST_STEPS_BACK = 40; // A browser forgets what is 50 steps back.

const [viewer, form, list, pane] = ["viewer", "filters", "list", "reading"].map(byId);
const isDialog = viewer.localName === "dialog";
const images = JSON.parse(byId("images")?.textContent ?? "{}");
// A report that was saved from the server has left it, and uses what it carries.
const isServed = !isDialog || location.pathname === viewer.dataset.servedAt;
const source = isServed ? serverSource(viewer.dataset.api) : fileSource(images);
const isNarrow = matchMedia("(max-width: 50rem)");
const drawn = new Map(); // What each part last showed, so that it is not drawn again.
let run, found, opened = [], turn = 0, timer;

const isViewing = () => !isDialog || location.hash.startsWith(PREFIX);
const stateNow = () => new URLSearchParams(location.hash.startsWith(PREFIX) ? location.hash.slice(PREFIX.length) : "");
const filtersOf = (state) => new URLSearchParams([...state].filter(([name, value]) => value && !OF_THE_VIEW.includes(name)));

function changed(part, content) {
  const [before, now] = [drawn.get(part), JSON.stringify(content)];
  drawn.set(part, now);
  return before !== now;
}

// Back undoes a step. `depth` counts the steps since the viewer opened, so that Close undoes all.
function setAddress(changes, isStep) {
  const state = stateNow();
  for (const [name, value] of Object.entries(changes)) {
    if (value || value === 0) state.set(name, value);
    else state.delete(name);
  }
  const depth = history.state?.depth;
  if (!isStep || PREFIX + state === location.hash) history.replaceState(history.state, "", PREFIX + state);
  else history.pushState({ depth: depth && depth + 1 }, "", PREFIX + state);
}

function go(changes, isStep = true) {
  setAddress(changes, isStep);
  return follow();
}

function setFilter(name, value) {
  const dependent = name === "field" ? { expected: "", answer: "", area: "", rate: "" } : {};
  go({ ...dependent, [name]: value, page: "", open: "" });
}

// On a phone a reading takes the list's place, so Back must return to the list.
const openReadings = (numbers) => go({ open: numbers.join(",") }, isNarrow.matches && !opened.length);
const backToTheList = () => go({ open: "" }, false);

function leave() {
  const depth = history.state?.depth;
  if (depth && depth <= MOST_STEPS_BACK) return history.go(-depth);
  history.pushState(null, "", location.href.split("#")[0]);
  follow();
}

async function follow(isUnasked) {
  const mine = ++turn;
  clearTimeout(timer);
  if (!isViewing()) {
    viewer.close();
    return renewReport();
  }
  if (isDialog && !viewer.open) {
    viewer.showModal();
    viewer.focus(); // In the search box, j and k would be text, and a phone's keyboard would open.
  }
  const state = stateNow();
  const [filters, grid] = [filtersOf(state), state.get("view") === "grid"];
  const page = Math.max(1, parseInt(state.get("page")) || 1);
  if (state.has("raw") !== isRaw) toggleRaw();
  if (isUnasked !== true) viewer.setAttribute("aria-busy", "true");
  let isListed = false;
  try {
    if (!run || run.current === false || found?.current === false) run = await source.about();
    if (mine === turn) drawFilters(state, filters, isUnasked === true);
    const asked = `${filters} ${page} ${grid}`;
    const isSame = found?.asked === asked;
    const fresh = isSame && found.current !== false ? found : await source.find(filters, page, grid);
    if (mine !== turn) return;
    found = Object.assign(fresh, { asked });
    drawTally(filters);
    if (changed("list", [found.readings, grid, run.models])) drawList(grid, isSame);
    const named = state.get("open")?.split(",").map(Number);
    opened = named ?? (grid || isNarrow.matches ? [] : listed().slice(0, 1));
    if (!named) setAddress({ open: opened.join(",") }, false);
    markOpened(grid);
    isListed = true;
    const shown = opened.length ? await source.itemOf(opened) : null;
    if (mine !== turn) return;
    drawReadings(shown, filters);
    drawScores();
  } catch (error) {
    if (mine !== turn) return;
    tell(isListed && found.whole === false ? "Still loading the run…" : error.message);
    drawn.clear();
    pane.replaceChildren();
    markMatches(filters);
    if (found?.asked !== `${filters} ${page} ${grid}`) {
      for (const part of [list, byId("count"), byId("pager")]) part.replaceChildren();
    }
  }
  viewer.removeAttribute("aria-busy");
  if (isListed && (found.current === false || run.current === false)) timer = setTimeout(follow, LOOK_AGAIN_MS, true);
}

const placeNow = () => `${found.asked} ${opened[0]}`;
const listed = () => found.readings.map((each) => each.number);

// Steps to the next or previous reading. Readings that are side by side step to another item together.
async function move(by) {
  const size = opened.length > 1 ? run.readings_an_item : 1;
  const [here, offsets] = [Math.floor(opened[0] / size), opened.length ? opened.map((number) => number % size) : [0]];
  const placesOf = (numbers) => [...new Set(numbers.map((number) => Math.floor(number / size)))];
  const openAt = (place) => openReadings(offsets.map((offset) => place * size + offset));
  const places = placesOf([...(beforeLabel?.place === placeNow() ? beforeLabel.numbers : []), ...listed()]);
  const [next, page] = [places[places.indexOf(here) + by], found.page + by];
  if (next !== undefined) return openAt(next);
  if (page < 1 || page > found.pages) return;
  await go({ page, open: "" });
  const beyond = placesOf(listed()).filter((place) => place !== here);
  if (found.page === page) await openAt(beyond.at(by > 0 ? 0 : -1) ?? here);
}

addEventListener("keydown", (event) => {
  if (!isViewing() || !found || !isShortcut(event)) return;
  const press = pane.querySelector(`.labeller button[value="${CSS.escape(event.key)}"]`);
  const act = own({ j: () => move(1), k: () => move(-1), m: () => showMatch(1), "/": () => form.elements.q.focus() }, event.key);
  if (act || press) event.preventDefault();
  if (act) act();
  // While another reading is on its way, a label would go to one that the person has left.
  else if (!event.repeat && pane.dataset.numbers === stateNow().get("open")) press?.click();
});
addEventListener("rawchange", () => {
  setAddress({ raw: isRaw ? 1 : "" }, false);
  markMatches(filtersOf(stateNow()));
});
form.onchange = ({ target }) => {
  const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
  if (value !== (stateNow().get(target.name) ?? "")) setFilter(target.name, value);
};
// Clearing the search box, with its button or with Escape, is no "change" to a browser.
form.elements.q.oninput = (event) => event.target.value || form.onchange(event);
byId("queue").onclick = () => go({ ...Object.fromEntries([...stateNow().keys()].map((name) => [name, ""])), show: "unclear" });
form.onsubmit = (event) => event.preventDefault();
byId("more").onclick = ({ target }) => target.setAttribute("aria-expanded", viewer.classList.toggle("with-filters"));
for (const each of viewer.querySelectorAll("[data-view]")) each.onclick = () => go({ view: each.dataset.view, page: "", open: "" });
if (isDialog) {
  byId("close").onclick = leave;
  let pressed; // A selection that is dragged out of the reading also ends in a click on the viewer.
  viewer.onpointerdown = (event) => { pressed = event.target; };
  viewer.onclick = (event) => { if (event.target === viewer && pressed === viewer) leave(); };
  viewer.onclose = () => { if (isViewing() && !viewer.open) leave(); };
  document.addEventListener("click", (event) => {
    const href = event.target.closest(`a[href^="${PREFIX}"]`)?.getAttribute("href");
    if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({ depth: 1 }, "", href);
    follow();
  });
}
addEventListener("popstate", follow);
viewer.inert = false; // The served page starts inert, because a click before now would be lost.
follow();
