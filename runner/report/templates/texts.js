// Shows what a model wrote, formatted or raw. The HTML is made in `report/formatting/`.
"use strict";

const ELEMENTS = new Set("a b blockquote br code del em h1 h2 h3 h4 h5 h6 hr i li mark ol p pre span strong table tbody td th thead tr ul".split(" "));
const MATHML = "http://www.w3.org/1998/Math/MathML";
const PIECE = 10_000; // Long raw text is cut into pieces of this many characters. Only those in view are laid out.

let isRaw = false;

// `html` is the formatted text in pieces, of which there are none if it is too long to format.
// `marked` holds the spans of the text that a grader read.
function modelText(text, html, marked = []) {
  const made = Object.assign(searchable("replies", focusable(element("div", "said"))), { text });
  let waiting = [];
  function fill([place, piece]) {
    const content = formatted(piece);
    if (content) place.append(content);
    else made.draw(true);
  }
  // The page can be read while the rest of a long text is filled in.
  function fillSoon(queue) {
    setTimeout(() => {
      if (queue !== waiting || !queue.length || !made.isConnected) return;
      fill(queue.shift());
      fillSoon(queue);
    });
  }
  made.finish = () => {
    while (waiting.length) fill(waiting.shift());
  };
  made.draw = (raw) => {
    made.dataset.note = !raw && html?.length === 0 ? "This is too long to format, so it is shown as it was written." : "";
    waiting = [];
    if (raw || !html?.length) {
      made.replaceChildren(written(raw || html ? "" : "prose", text || "(empty)"));
      return markSpans(made, marked, "read");
    }
    const pieces = html.map((piece) => [element("div", html.length > 1 ? "formatted piece" : "formatted"), piece]);
    const isUrgent = ([, piece], place) => place === 0 || piece.includes('<mark class="read">');
    made.replaceChildren(...pieces.map(([place]) => place));
    waiting = pieces.filter((each, place) => !isUrgent(each, place));
    fillSoon(waiting);
    pieces.filter(isUrgent).forEach(fill);
  };
  made.draw(isRaw);
  return made;
}

function written(className, text) {
  if (text.length <= 2 * PIECE) return element("pre", className, text);
  const pieces = text.match(new RegExp(`[^]{1,${PIECE}}(?:\\n|$)|[^]{1,${PIECE}} |[^]{1,${PIECE}}`, "gu"));
  return element("pre", className, pieces.map((each) => element("span", "piece", each)));
}

// Returns null for HTML that must not be shown.
function formatted(html) {
  // Nothing in a template runs or loads, so its content can be checked before it joins the page.
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  if (![...content.querySelectorAll("*")].every(disarm)) return null;
  const made = new DocumentFragment();
  made.append(content);
  for (const each of made.querySelectorAll("[data-style]")) each.style.cssText = each.dataset.style;
  for (const each of made.querySelectorAll("a[href]")) Object.assign(each, { target: "_blank", rel: "noopener noreferrer nofollow", title: each.href });
  for (const each of made.querySelectorAll("table, math[display]")) {
    const wide = focusable(each.localName === "table" ? element("div", "wide-part") : element("span", "wide-part formula"));
    each.replaceWith(wide);
    wide.append(each);
  }
  made.querySelectorAll("math").forEach(letWrap);
  for (const each of made.querySelectorAll("pre:has(mark)")) {
    const read = [...each.querySelectorAll("mark")].map((part) => part.textContent).join("").trim();
    each.classList.toggle("all-read", read.includes("\n") && read === each.textContent.trim());
  }
  return made;
}

// A browser never breaks a formula's line, so a chain of equations becomes one formula for each link.
function letWrap(math) {
  const signs = [...math.children].filter((each, place) => place > 0 && each.localName === "mo" && /^[=≈⇒⟹]$/.test(each.textContent));
  if (!signs.length) return;
  if (math.hasAttribute("display")) math.setAttribute("displaystyle", "true");
  math.removeAttribute("display");
  for (const sign of signs.reverse()) {
    const link = math.cloneNode();
    // The empty first child keeps the space before the sign.
    link.append(document.createElementNS(MATHML, "mspace"));
    while (sign.nextSibling) link.append(sign.nextSibling);
    link.firstChild.after(sign);
    math.after(element("wbr"), link);
  }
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

addEventListener("beforeprint", () => document.querySelectorAll(".said").forEach((each) => each.finish()));
addEventListener("keydown", (event) => {
  if (event.key === "r" && isShortcut(event) && document.querySelector(".raw-switch")?.checkVisibility()) toggleRaw();
});
