// A reading's grades: for each check, what was expected and what was read.
"use strict";

// A grade that is short of 1 is never rounded up to it.
const gradeText = (grade) => (grade < 1 ? Math.min(grade, 0.99) : grade).toFixed(2);

function mark(grade) {
  if (grade === null || grade === undefined) return element("b", "quiet", "–");
  if (grade >= 1) return element("b", "right", "✓");
  return grade > 0 ? element("b", "warn", gradeText(grade)) : element("b", "wrong", "✗");
}

const unclearMark = () => Object.assign(element("b", "warn", "?"), { title: "Unclear" });

// The mark of a whole reading. In a duel, a score of 0.5 is a tie and not a miss.
function readingMark(run, grade, outcome) {
  if (outcome === "unclear" && grade === 0) return unclearMark();
  return grade < 1 && grade >= run.missed_below ? element("b", "quiet", "tie") : mark(grade);
}

function describeGrading(run, reading, item) {
  const [error, ...trace] = (reading.error ?? "").split("\n");
  const facts = [
    reading.score !== undefined && `score ${gradeText(reading.score)}`,
    reading.label !== undefined && `label ${reading.label}`,
    reading.overruled_score !== undefined && `the grader gave ${gradeText(reading.overruled_score)}`,
    reading.outcome !== "ok" && reading.outcome,
    repeatOf(run, reading),
    reading.cost_usd !== undefined && dollars(reading.cost_usd),
    reading.latency_s !== undefined && seconds(reading.latency_s),
  ];
  return [
    element("p", "quiet about", joined(facts)),
    error && searchable("replies", element("p", "wrong", error)),
    trace.length > 0 && textFold("Traceback", true, trace.join("\n"), "replies"),
    gradeTable(run, reading, item),
    Object.entries(reading.leaves ?? {}).map(([name, leaves]) => leafTable(name, leaves)),
    textFold("What the judge said", true, reading.judge_reply, "reasons"),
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
  return [criterion.forbid && "Must not be true: ", isolated(criterion.judge)];
}

function findingOf(reading, criterion, name) {
  const grade = own(reading.grades, name);
  if (reading.whole?.includes(name)) {
    return [isolated(`${[...reading.reply.slice(0, 400)].slice(0, 200).join("")}…`), element("small", "", "the whole reply")];
  }
  if (own(reading.given, name) !== undefined) {
    const text = asText(own(reading.given, name));
    return text.length > 300 || text.includes("\n") ? focusable(element("div", "long", text.length > PIECE ? `${text.slice(0, PIECE)}…` : text)) : isolated(text);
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
    const [reason, leaves] = [own(reading.reasons, name), own(reading.leaves, name)];
    const parts = Object.entries(own(reading.parts, name) ?? {}).map((pair) => pair.join(" "));
    const isStatement = criterion && [criterion.judge, criterion.contains, criterion.regex].includes(name);
    const isUnclear = reading.unclear?.includes(name);
    return element("tr", "",
      element("td", "", isUnclear ? unclearMark() : mark(own(reading.grades, name))),
      element("td", "", isStatement ? "criterion" : isolated(name), element("small", "", joined(kind))),
      // JSON is easier to compare in its own table, below.
      element("td", "", leaves ? own(item.rules, name) : demandOf(item, name)),
      element("td", "", !leaves && findingOf(reading, criterion, name), reason && searchable("reasons", element("i", "", reason)),
        leaves && !reason && "every value is right",
        isUnclear && element("i", "", "The rules cannot tell whether the reply gives the expected answer."),
        parts.length > 0 && element("small", "", joined(parts))));
  });
  return rows.length > 0 && table("grades", ["grade", "check", "expected", "answer"], rows);
}

// Each leaf has its path, whether it is right, and both values as JSON. A value that is absent is null.
function leafTable(name, leaves) {
  const value = (json, absent) => element("td", "", json === null ? element("span", "quiet", absent) : element("code", "", json));
  const rows = leaves.map(([path, isRight, expected, given]) => element("tr", isRight ? "" : "faulty",
    element("td", "", mark(Number(isRight))), element("td", "", element("code", "", path || "(all of it)")),
    value(expected, "not expected"), value(given, "missing")));
  return fold([isolated(name), ", value by value"], leaves.some(([, isRight]) => !isRight), table("leaves", ["grade", "path", "expected", "answer"], rows));
}
