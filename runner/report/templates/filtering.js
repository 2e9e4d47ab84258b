// Filters and searches the readings in a report file. The server does the same in `web/queries.py`,
// and tests/runner/web/test_filters.py holds the two to the same answers.
"use strict";

const READINGS_A_PAGE = 100;
const ITEMS_A_PAGE = 50;
const AROUND_A_MATCH = [24, 60]; // Characters before and after it.

// Ignores letter case, and keeps the text's length so that a match can be found in the original.
const caseless = (text) => text.replaceAll("İ", "I").toLowerCase().replaceAll("ς", "σ");

// Refuses a bad value, and leaves out a filter that is turned off.
function checked(filters, rules) {
  for (const [name, value] of filters) {
    const rule = own(rules, name);
    if (rule === undefined) throw new Error(`There is no filter named ${name}. Clear it.`);
    if (rule && !(new RegExp(`^(?:${rule.pattern})$`).test(value) && (!rule.most || Number(value) <= rule.most))) {
      throw new Error(`The filter “${name}” takes ${rule.takes}, not “${value}”. Correct it, or clear it.`);
    }
  }
  const isOff = ([name, value]) => (["disagree", "sighted"].includes(name) ? /^[0f]/i.test(value) : name === "in" && !filters.has("q"));
  return new URLSearchParams([...filters].filter((filter) => !isOff(filter)));
}

// The grade that the filters ask about. For a rate, 1 means that the mistake was avoided.
function gradeOf(reading, filters) {
  if (filters.has("rate")) return 1 - own(reading.rates, filters.get("rate"));
  if (filters.has("field")) return own(reading.grades, filters.get("field")) ?? NaN;
  if (filters.has("area")) return own(reading.areas, filters.get("area")) ?? NaN;
  return reading.score ?? NaN;
}

// The texts that a search covers, in the order in which a match is looked for.
const SEARCHED = {
  replies: (item, reading) => [reading.reply, reading.reasoning, reading.error, reading.tool_calls, Object.values(reading.extra ?? {}),
    (reading.transcript ?? []).map((turn) =>
      [turn.user, turn.reasoning, turn.text, turn.calls.map((call) => [call.tool, call.arguments, call.result])])],
  reasons: (item, reading) => [Object.keys(reading.reasons ?? {}).sort().map((name) => reading.reasons[name]), reading.judge_reply],
  prompts: (item, reading) => [item.id, promptOf(item, reading.variant ?? 0)],
};
const searchedKinds = (filters) => (filters.get("in") ? [filters.get("in")] : Object.keys(SEARCHED));

function firstMatch(run, reading, filters) {
  const wanted = caseless(filters.get("q") ?? "");
  for (const kind of searchedKinds(filters)) {
    const text = present(SEARCHED[kind](run.items.get(reading.item), reading)).join("\n");
    const start = caseless(text).indexOf(wanted);
    if (start >= 0) return { kind, text, start, end: start + wanted.length };
  }
  return null;
}

function excerpt({ kind, text, start, end }) {
  // Whole characters are counted, of which one may take two places in a string.
  const [most, mostAfter] = AROUND_A_MATCH;
  const [before, after] = [[...text.slice(Math.max(0, start - 2 * most - 2), start)], [...text.slice(end, end + 2 * mostAfter + 2)]];
  return {
    in: kind,
    before: (before.length > most ? "…" : "") + before.slice(-most).join(""),
    text: text.slice(start, end),
    after: after.slice(0, mostAfter).join("") + (after.length > mostAfter ? "…" : ""),
  };
}

function matches(run, reading, filters, only) {
  const grade = gradeOf(reading, filters);
  const cell = () => (filters.has("field") && !filters.has("rate") && own(reading.classes, filters.get("field"))) || [];
  const shows = {
    missed: grade < run.about.missed_below, right: grade >= 1,
    unscored: reading.score === undefined, labelled: reading.label !== undefined,
  };
  return [...filters].every(([name, value]) => {
    if (only && !only.includes(name)) return true;
    switch (name) {
      case "model": case "item": return reading[name] === value;
      case "variant": return run.about.variants[reading.variant ?? 0] === value;
      case "field": case "area": case "rate": return !Number.isNaN(grade);
      case "slice": return slicesOf(run.items.get(reading.item)).includes(value);
      case "show": return own(shows, value) ?? reading.outcome === value;
      case "min": return grade >= Number(value);
      case "max": return grade <= Number(value);
      case "expected": return cell()[0] === value;
      case "answer": return cell()[1] === value;
      case "repeat": return (reading.repeat ?? 0) === Number(value);
      case "disagree": return Boolean(reading.split);
      case "sighted": return !run.about.blind.includes(reading.model);
      case "q": return firstMatch(run, reading, filters) !== null;
      default: return true; // `in` only limits the search.
    }
  });
}

function findIn(run, asked, wanted, grid) {
  const filters = checked(asked, run.about.filters);
  const found = run.readings.filter((reading) => matches(run, reading, filters));
  const worstFirst = (reading) => gradeOf(reading, filters) + 1 || 0;
  if (filters.size && !grid) found.sort((one, other) => worstFirst(one) - worstFirst(other));
  const ids = [...new Set(found.map((reading) => reading.item))];
  const [all, size] = grid ? [ids, ITEMS_A_PAGE] : [found, READINGS_A_PAGE];
  const pages = Math.max(1, Math.ceil(all.length / size));
  const page = Math.min(wanted, pages);
  const part = new Set(all.slice((page - 1) * size, page * size));
  const hasExcerpts = !grid && (filters.has("q") || run.about.noun === "call");
  const inGrid = (reading) => part.has(reading.item) && matches(run, reading, filters, ["model", "variant"]);
  return {
    total: found.length,
    missed: found.filter((reading) => gradeOf(reading, filters) < run.about.missed_below).length,
    items: ids.length,
    page,
    pages,
    unknown_item: filters.has("item") && !run.items.has(filters.get("item")),
    readings: (grid ? run.readings.filter(inGrid) : [...part]).map((reading) => {
      const { number, item, model, repeat = 0, outcome } = reading;
      const grade = gradeOf(reading, filters);
      return { number, item, model, repeat, outcome, grade: Number.isNaN(grade) ? null : grade,
        matches: matches(run, reading, filters), ...(hasExcerpts && { found: excerpt(firstMatch(run, reading, filters)) }) };
    }),
  };
}
