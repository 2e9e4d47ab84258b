// A conversation or an agent's episode, as a sequence of steps.
"use strict";

const LONGEST_TITLE = 160;

// A message that the prompt above already shows is not repeated.
function describeSteps(reading, prompt) {
  const turns = reading.transcript;
  const calls = turns.flatMap((turn) => turn.calls);
  const failed = calls.filter((call) => call.kind === "error").length;
  const facts = [counted(turns.filter(isModelsTurn).length, "turn"), calls.length > 0 && counted(calls.length, "tool call"), failed > 0 && `${failed} failed`];
  const steps = turns.map((turn, place) => element("li", "",
    turn.user && !(place === 0 && prompt.includes(turn.user)) && describeUser(turn),
    isModelsTurn(turn, place, turns) && describeTurn(reading, turn, place)));
  return fold(["Transcript ", element("span", "quiet about", joined(facts))], true, element("ol", "turns", steps));
}

// A simulated user's closing words get no answer.
const isModelsTurn = (turn, place, turns) =>
  Boolean(turn.text || turn.calls.length || turn.reasoning || turn.notice || turn.latency_s !== undefined || !place || place < turns.length - 1);

function describeUser(turn) {
  return element("div", "user", element("span", "quiet", joined(["User", turn.user_cost_usd > 0 && dollars(turn.user_cost_usd)])),
    searchable("replies", focusable(written("prose", turn.user))));
}

function describeTurn(reading, turn, place) {
  const facts = [turn.model, turn.latency_s !== undefined && seconds(turn.latency_s),
    turn.output_tokens !== undefined && `${(turn.input_tokens ?? 0).toLocaleString("en")} tokens in, ${turn.output_tokens.toLocaleString("en")} out`,
    turn.cost_usd > 0 && dollars(turn.cost_usd)];
  return element("div", "turn",
    element("p", "", element("b", "", `Turn ${place + 1}`), " ", element("span", "quiet", joined(facts))),
    turn.reasoning && fold("Reasoning", false, modelText(turn.reasoning, reading.formatted?.[`reasoning ${place}`])),
    turn.text && (turn.text === reading.reply ? replyText(reading) : modelText(turn.text, reading.formatted?.[`text ${place}`])),
    turn.calls.map(describeCall),
    turn.notice && element("p", "quiet", turn.notice));
}

// Arguments read better without JSON's quotes and escapes: a command as it would be typed.
function argumentsText(json) {
  try {
    const pairs = Object.entries(JSON.parse(json));
    return pairs.length === 1 && typeof pairs[0][1] === "string" ? pairs[0][1] : json;
  } catch {
    return json;
  }
}

function describeCall(call) {
  const given = argumentsText(call.arguments);
  const isLong = given.length > LONGEST_TITLE || given.includes("\n");
  const isTrouble = call.kind === "disruptive" || call.kind === "error";
  const tags = [!["action", "unrun"].includes(call.kind) && call.kind,
    call.shows && `shows ${call.shows}`, call.state && `now ${call.state}`, call.latency_s >= 0.01 && seconds(call.latency_s)];
  const shown = element("code", "", element("span", "tool", call.tool), " ", isLong ? `${given.split("\n")[0].slice(0, LONGEST_TITLE)} …` : given);
  const title = [searchable("replies", shown), " ", element("span", isTrouble ? "warn" : "quiet", joined(tags))];
  const box = (className, text) => searchable("replies", focusable(written(className, text)));
  const made = call.result || isLong
    ? fold(title, true, isLong && box("arguments", given), call.result && box("result", call.result))
    : element("p", "", title);
  made.className = isTrouble ? "call trouble" : "call";
  return made;
}
