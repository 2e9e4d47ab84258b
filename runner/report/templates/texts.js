// Shows what a model wrote, formatted or raw. The HTML is made in `report/formatting/`.
"use strict";

const ELEMENTS = new Set("a b blockquote br code del em h1 h2 h3 h4 h5 h6 hr i li mark ol p pre span strong table tbody td th thead tr ul".split(" "));
const MATHML = "http://www.w3.org/1998/Math/MathML";
const PIECE = 10_000; // A long text is cut into pieces of this many characters, and only those in view are laid out.
const LONGEST_BLOCK = 100_000; // A table or a paragraph cannot be cut, and a longer one takes seconds to lay out.

let isRaw = false;

// `marked` holds the spans of the text that a grader read.
function modelText(text, html, marked = []) {
  const made = searchable("replies", element("div", "said"));
  made.text = text;
  made.draw = (raw) => {
    const shown = !raw && html && formatted(html);
    const isTooLong = shown === null;
    made.replaceChildren(shown || written(raw || html ? "" : "prose", text || "(empty)"));
    if (!shown) markSpans(made, marked, "read");
    if (isTooLong) made.dataset.note = "This is too long to format, so it is shown as it was written.";
    else delete made.dataset.note;
  };
  made.draw(isRaw);
  return made;
}

function written(className, text) {
  if (text.length <= 2 * PIECE) return element("pre", className, text);
  const pieces = text.match(new RegExp(`[^]{1,${PIECE}}(?:\\n|$)|[^]{1,${PIECE}} |[^]{1,${PIECE}}`, "gu"));
  return element("pre", className, pieces.map((each) => element("span", "piece", each)));
}

// Returns null for a text that is too long to format, and false for HTML that must not be shown.
function formatted(html) {
  // Nothing in a template runs or loads, so its content can be checked before it joins the page.
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  const blocks = [...content.childNodes];
  const sizes = blocks.map((each) => each.textContent.length + 10 * (each.getElementsByTagName?.("*").length ?? 0));
  if (sizes.some((size) => size > LONGEST_BLOCK)) return null;
  if (![...content.querySelectorAll("*")].every(disarm)) return false;
  const made = element("div", "formatted");
  const isLong = sizes.reduce((sum, size) => sum + size, 0) > 2 * PIECE;
  let [piece, filled] = [made, Infinity];
  blocks.forEach((block, place) => {
    if (isLong && filled > PIECE) [piece, filled] = [made.appendChild(element("div", "piece")), 0];
    piece.append(block);
    filled += sizes[place];
  });
  for (const each of made.querySelectorAll("[data-style]")) each.style.cssText = each.dataset.style;
  for (const each of made.querySelectorAll("a[href]")) Object.assign(each, { target: "_blank", rel: "noopener noreferrer nofollow", title: each.href });
  for (const each of made.querySelectorAll("table, math[display]")) {
    const wide = scrolling(each.localName === "table" ? "div" : "span", "wide-part");
    each.replaceWith(wide);
    wide.append(each);
  }
  for (const each of made.querySelectorAll("pre:has(mark)")) {
    const read = [...each.querySelectorAll("mark")].map((part) => part.textContent).join("").trim();
    each.classList.toggle("all-read", read.includes("\n") && read === each.textContent.trim());
  }
  return made;
}

// The HTML is already safe. This second check means that a fault in a library cannot run a script.
// It removes unknown attributes, and returns whether the element itself is allowed.
function disarm(each) {
  const isMath = each.namespaceURI === MATHML;
  if (!isMath && !ELEMENTS.has(each.localName)) return false;
  for (const name of each.getAttributeNames()) {
    const isLink = each.localName === "a" && name === "href" && /^(https?:\/\/|mailto:)/i.test(each.getAttribute(name));
    const isHarmless = isMath ? !/^(on|id$|style$)|href|src/.test(name) : ["class", "start"].includes(name);
    const isStyle = name === "data-style" && !/url|image|position/i.test(each.getAttribute(name));
    if (!(name === "data-style" ? isStyle : isLink || isHarmless)) each.removeAttribute(name);
  }
  return true;
}

function textFold(title, open, text, kind) {
  return typeof text === "string" && fold(title, open, searchable(kind, written("", text || "(empty)")));
}

function rawSwitch() {
  const made = button("plain raw-switch", toggleRaw, "Raw", element("kbd", "", "r"));
  made.setAttribute("aria-pressed", isRaw);
  return made;
}

function toggleRaw() {
  isRaw = !isRaw;
  for (const each of document.querySelectorAll(".said")) each.draw(isRaw);
  for (const each of document.querySelectorAll(".raw-switch")) each.setAttribute("aria-pressed", isRaw);
  dispatchEvent(new Event("rawchange"));
}

addEventListener("keydown", (event) => {
  if (event.key === "r" && isShortcut(event) && document.querySelector(".raw-switch")?.checkVisibility()) toggleRaw();
});
