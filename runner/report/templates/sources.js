// Where readings come from: the server, or the report's own file. Both give the same answers.
"use strict";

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
    // All the readings of one item. Those that are named come with their texts formatted.
    itemOf: (numbers) => ask(`/readings/${numbers[0]}?wait=0&formatted=${numbers}`),
    itemOnceSaved: (number) => ask(`/readings/${number}?wait=1`),
    imageUrl: (digest, page) => `${api}/images/${digest}?wait=0${page ? `&page=${page}` : ""}`,
    label: (number, label, drawn) => send("PUT", `/readings/${number}/label`, { label, drawn }),
  };
}

function fileSource(images) {
  let loading;
  const load = () => (loading ??= unpack());
  return {
    about: async () => (await load()).about,
    find: async (...how) => findIn(await load(), ...how),
    async itemOf([number]) {
      const run = await load();
      const readings = run.readings.filter((each) => itemPlace(run.about, each.number) === itemPlace(run.about, number));
      if (!readings.length) throw new Error(`This page holds no reading ${number}.`);
      return { item: run.items.get(readings[0].item), readings };
    },
    imageUrl: (digest, page) => images[page ? `${digest}/${page}` : digest] ?? "",
  };
}

// An item's readings are numbered one after another, in the same order for every item.
const itemPlace = (about, number) => Math.floor(number / about.readings_an_item);

async function unpack() {
  const bytes = Uint8Array.from(atob(byId("packed-readings").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { about, items, readings } = await new Response(stream).json();
  const sorted = (values) => [...new Set(values)].sort();
  about.fields = sorted(readings.flatMap((each) => Object.keys(each.grades ?? {})));
  about.slices = sorted(items.flatMap(slicesOf));
  return { about, readings, items: new Map(items.map((item) => [item.id, item])) };
}
