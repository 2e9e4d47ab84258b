// One reading, as elements. Text from models and suites reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const present = (parts) => parts.flat(Infinity).filter((part) => part || part === 0);
// Names such as "constructor" are anybody's to use, so lookups must not reach the prototype.
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const slicesOf = (item) => Object.entries(item.slices).map((pair) => pair.join("="));
const itemAsSeen = (item, reading) => item.later[(reading.repeat ?? 0) - 1] ?? item;
const repeatOf = (run, reading) => run.repeats > 1 && `repeat ${reading.repeat ?? 0}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...present(children));
  return made;
}

// Each name has a direction of its own, which cannot turn its neighbours round.
const isolated = (text) => element("bdi", "", text);
const joined = (parts) => present(parts).map((part, place) => [place > 0 && " · ", isolated(part)]);
const button = (className, onclick, ...children) =>
  Object.assign(element("button", className, children), { type: "button", onclick });

// A grade that is short of 1 is never rounded up to it.
const gradeText = (grade) => (grade < 1 ? Math.min(grade, 0.99) : grade).toFixed(2);

function mark(grade) {
  if (grade === null || grade === undefined) return element("b", "quiet", "–");
  if (grade >= 1) return element("b", "right", "✓");
  return grade > 0 ? element("b", "warn", gradeText(grade)) : element("b", "wrong", "✗");
}

function fold(title, open, content) {
  return Object.assign(element("details", "", element("summary", "", title), content), { open });
}

function textFold(title, open, text) {
  return typeof text === "string" && fold(title, open, element("pre", "", text || "(empty)"));
}

const scrolling = (...parts) => Object.assign(element(...parts), { tabIndex: 0 });

function picture(source) {
  return Object.assign(element("img"), { src: source, alt: "The item’s image" });
}

function describeQuestion(item, variant, imageUrl, open) {
  const images = item.images[variant] ?? [];
  return [
    images.map((digest) => picture(imageUrl(digest))),
    fold("Prompt", open || !images.length, scrolling("pre", "prompt", item.prompts[variant] ?? item.prompts[0])),
  ];
}

function describeReply(reading) {
  const isConversation = Boolean(reading.transcript?.[0]?.user);
  const calls = reading.tool_calls?.length > 0 ? reading.tool_calls.join("\n") : null;
  return [
    reading.transcript?.length > 0 &&
      fold("Transcript", true, element("ol", "turns", reading.transcript.map(describeTurn))),
    textFold("Reasoning", !reading.reply, reading.reasoning),
    !isConversation && (reading.reply || !calls) && textFold("Reply", true, reading.reply),
    !isConversation && textFold("Tool calls", true, calls),
    Object.entries(reading.extra ?? {}).map(([name, text]) => textFold(`Extra: ${name}`, true, text)),
  ];
}

function describeTurn(turn, place) {
  const calls = turn.calls.map((call) => {
    const tags = [call.kind, call.shows && `shows ${call.shows}`, call.state && `now ${call.state}`];
    const title = [element("code", "", `${call.tool} ${call.arguments}`), " ",
      element("span", call.kind === "disruptive" ? "warn" : "quiet", joined(tags))];
    return call.result ? fold(title, true, element("pre", "", call.result)) : element("p", "", title);
  });
  return element("li", "", element("b", "quiet", `Turn ${place + 1}`),
    turn.user && element("p", "quiet", "User: ", isolated(turn.user)),
    turn.text && element("pre", "", turn.text), calls, turn.notice && element("p", "quiet", turn.notice));
}

function describeGrading(run, reading, item) {
  const [error, ...trace] = (reading.error ?? "").split("\n");
  const facts = [
    reading.score !== undefined && `score ${gradeText(reading.score)}`,
    reading.label !== undefined && `label ${reading.label}`,
    reading.overruled_score !== undefined && `the grader gave ${gradeText(reading.overruled_score)}`,
    reading.outcome !== "ok" && reading.outcome,
    repeatOf(run, reading),
    reading.cost_usd !== undefined && `$${reading.cost_usd.toFixed(5)}`,
    reading.latency_s !== undefined && `${reading.latency_s.toFixed(2)} s`,
  ];
  return [
    element("p", "quiet about", joined(facts)),
    error && element("p", "wrong", error),
    trace.length > 0 && fold("Traceback", true, element("pre", "", trace.join("\n"))),
    gradeTable(run, reading, item),
    textFold("What the judge said", true, reading.judge_reply),
  ];
}

function demandOf(item, name) {
  const criterion = item.criteria.find((each) => each.name === name);
  if (!criterion) return [isolated(asText(own(item.expected, name))), element("small", "", own(item.rules, name))];
  const must = criterion.forbid ? "Must not" : "Must";
  if (criterion.regex) {
    return [`${must} match `, element("code", "", criterion.regex),
      criterion.example && element("small", "", "such as ", isolated(criterion.example))];
  }
  if (criterion.contains) return [`${must} contain “`, isolated(criterion.contains), "”"];
  return [criterion.forbid && "Must not hold: ", isolated(criterion.judge)];
}

function findingOf(reading, criterion, name) {
  const grade = own(reading.grades, name);
  if (reading.whole?.includes(name)) {
    return [isolated(`${[...reading.reply].slice(0, 200).join("")}…`), element("small", "", "the whole reply")];
  }
  if (own(reading.given, name) !== undefined) {
    const text = asText(own(reading.given, name));
    return text.length > 300 || text.includes("\n") ? scrolling("div", "long", text) : isolated(text);
  }
  if (!criterion || reading.outcome !== "ok" || (grade !== 0 && grade !== 1)) return "";
  if (criterion.forbid) return grade ? "avoided" : "not avoided";
  return !criterion.judge && (grade ? "found in the reply" : "not in the reply");
}

function gradeTable(run, reading, item) {
  const names = new Set([...Object.keys(item.expected), ...Object.keys(reading.grades ?? {})]);
  const rows = [...names].map((name) => {
    const criterion = item.criteria.find((each) => each.name === name);
    const kind = [run.canaries.includes(name) && "canary", criterion?.area, criterion?.required && "required"];
    const reason = own(reading.reasons, name);
    const parts = Object.entries(own(reading.parts, name) ?? {}).map((pair) => pair.join(" "));
    const isStatement = criterion && [criterion.judge, criterion.contains, criterion.regex].includes(name);
    return element("tr", "",
      element("td", "", mark(own(reading.grades, name))),
      element("td", "", isStatement ? "criterion" : isolated(name), element("small", "", joined(kind))),
      element("td", "", demandOf(item, name)),
      element("td", "", findingOf(reading, criterion, name), reason && element("i", "", reason),
        parts.length > 0 && element("small", "", joined(parts))));
  });
  const titles = ["grade", "on", "asked for", "answer"].map((title) => element("th", "", title));
  const head = element("thead", "", element("tr", "", titles));
  return rows.length > 0 && element("table", "grades", head, element("tbody", "", rows));
}
