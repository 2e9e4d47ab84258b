// One reading's question and reply, as elements.
"use strict";

const slicesOf = (item) => Object.entries(item.slices).map((pair) => pair.join("="));
const itemAsSeen = (item, reading) => item.later[(reading.repeat ?? 0) - 1] ?? item;
const repeatOf = (run, reading) => run.repeats > 1 && `repeat ${reading.repeat ?? 0}`;
const promptOf = (item, variant) => item.prompts[variant] ?? item.prompts[0];
const replyText = (reading) => modelText(reading.reply, reading.formatted?.reply, reading.marked);

function describeQuestion(item, variant, imageUrl, open) {
  const images = item.images[variant] ?? [];
  const prompt = focusable(written("prompt", promptOf(item, variant)));
  return [
    images.map((digest) => describeAttachment(item, digest, imageUrl)),
    fold("Prompt", open || !images.length, searchable("prompts", prompt)),
    textFold("The request’s settings", false, item.request),
  ];
}

function describeReply(reading, prompt = "") {
  const turns = reading.transcript ?? [];
  const isConversation = Boolean(turns[0]?.user);
  const isInTurns = (name, text) => isConversation && turns.some((turn) => turn[name] === text);
  const calls = !isConversation && reading.tool_calls?.join("\n");
  const hasReply = reading.reply ? !isInTurns("text", reading.reply) : reading.reply === "" && !calls && !isConversation;
  const findRead = ({ currentTarget }) => reveal(currentTarget.closest(".reply").querySelector("mark.read") ?? currentTarget);
  return [
    (reading.reply || reading.reasoning || turns.length > 0) && element("p", "text-tools",
      reading.marked && button("legend", findRead, element("span", "read", "What the grader read")), rawSwitch()),
    turns.length > 0 && describeSteps(reading, prompt),
    reading.reasoning && !isInTurns("reasoning", reading.reasoning) &&
      fold("Reasoning", !reading.reply, modelText(reading.reasoning, reading.formatted?.reasoning)),
    hasReply && fold("Reply", true, replyText(reading)),
    textFold("Tool calls", true, calls, "replies"),
    Object.entries(reading.extra ?? {}).map(([name, text]) => textFold(`Extra: ${name}`, true, text, "replies")),
  ];
}
