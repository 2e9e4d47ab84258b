// Where readings come from: the server, or the report's own file. Both give the same answers;
// the server's side is `web/queries.py`.
"use strict";

const READINGS_A_PAGE = 100;
const ITEMS_A_PAGE = 50;

function serverSource(api) {
  async function ask(path, options) {
    const response = await fetch(api + path, options).catch(() => {
      throw new Error("evalq serve is not answering. Start it again, then reload.");
    });
    const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
    if (!response.ok) throw new Error(answer.error);
    return answer;
  }
  const send = (method, path, body) =>
    ask(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  return {
    ask,
    send,
    about: () => ask("?wait=0"),
    find: (filters, page, grid) => ask(`/${grid ? "grid" : "readings"}?wait=0&page=${page}&${filters}`),
    itemOf: (number, wait) => ask(`/readings/${number}?wait=${wait ? 1 : 0}`),
    imageUrl: (digest) => `${api}/images/${digest}?wait=0`,
    label: (number, label, drawn) => send("PUT", `/readings/${number}/label`, { label, drawn }),
  };
}

function fileSource(images) {
  let loading;
  const load = () => (loading ??= unpack());
  return {
    about: async () => (await load()).about,
    find: async (...how) => findIn(await load(), ...how),
    async itemOf(number) {
      const run = await load();
      const id = run.readings.find((each) => each.number === number)?.item;
      if (id === undefined) throw new Error(`This page holds no reading ${number}.`);
      return { item: run.items.get(id), readings: run.readings.filter((each) => each.item === id) };
    },
    imageUrl: (digest) => images[digest] ?? "",
  };
}

async function unpack() {
  const bytes = Uint8Array.from(atob(byId("packed-readings").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { about, items, readings } = await new Response(stream).json();
  const sorted = (values) => [...new Set(values)].sort();
  about.fields = sorted(readings.flatMap((each) => Object.keys(each.grades ?? {})));
  about.slices = sorted(items.flatMap(slicesOf));
  return { about, readings, items: new Map(items.map((item) => [item.id, item])) };
}

// The grade that the filters ask about. For a rate, 1 means that the mistake was avoided.
function gradeOf(reading, filters) {
  if (filters.has("rate")) return 1 - own(reading.rates, filters.get("rate"));
  if (filters.has("field")) return own(reading.grades, filters.get("field")) ?? NaN;
  if (filters.has("area")) return own(reading.areas, filters.get("area")) ?? NaN;
  return reading.score ?? NaN;
}

function searchText(item, reading) {
  const turns = (reading.transcript ?? []).map((turn) =>
    [turn.user, turn.text, turn.calls.map((call) => [call.tool, call.arguments, call.result])]);
  return present([item.id, item.prompts[reading.variant ?? 0] ?? item.prompts[0], reading.reply, reading.reasoning,
    reading.error, reading.tool_calls, Object.values(reading.extra ?? {}), turns]).join("\n").toLowerCase();
}

function matches(run, reading, filters, only) {
  const grade = gradeOf(reading, filters);
  const cell = () => own(reading.classes, filters.get("field")) ?? [];
  const shows = {
    missed: grade < 1, right: grade >= 1,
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
      case "disagree": return reading.split;
      case "sighted": return !run.about.blind.includes(reading.model);
      case "q": return searchText(run.items.get(reading.item), reading).includes(value.toLowerCase());
      default: throw new Error(`There is no filter named ${name}. Clear it.`);
    }
  });
}

function findIn(run, filters, wanted, grid) {
  const found = run.readings.filter((reading) => matches(run, reading, filters));
  const worstFirst = (reading) => gradeOf(reading, filters) + 1 || 0;
  if (filters.size && !grid) found.sort((one, other) => worstFirst(one) - worstFirst(other));
  const ids = [...new Set(found.map((reading) => reading.item))];
  const [all, size] = grid ? [ids, ITEMS_A_PAGE] : [found, READINGS_A_PAGE];
  const pages = Math.max(1, Math.ceil(all.length / size));
  const page = Math.min(wanted, pages);
  const part = new Set(all.slice((page - 1) * size, page * size));
  const inGrid = (reading) => part.has(reading.item) && matches(run, reading, filters, ["model", "variant"]);
  return {
    total: found.length,
    missed: found.filter((reading) => gradeOf(reading, filters) < 1).length,
    items: ids.length,
    page,
    pages,
    unknown_item: filters.has("item") && !run.items.has(filters.get("item")),
    readings: (grid ? run.readings.filter(inGrid) : [...part]).map((reading) => {
      const { number, item, model, repeat = 0, outcome } = reading;
      const grade = gradeOf(reading, filters);
      return { number, item, model, repeat, outcome, grade: Number.isNaN(grade) ? null : grade,
        matches: matches(run, reading, filters) };
    }),
  };
}
