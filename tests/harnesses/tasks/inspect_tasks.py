"""Tasks for the real Inspect. A prompt with the word BROKEN gets an error from the simulator."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, Sample, json_dataset
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, accuracy, includes, match, mean, scorer
from inspect_ai.solver import generate, solver, system_message, use_tools
from inspect_ai.tool import tool

FACTS = FieldSpec(input="question", target="answer", metadata=["topic"])


@scorer(metrics=[accuracy()])
def letters():
    async def score(state, target):
        letter = {"ice": "C", "moon": "I", "bees": "P", "cats": "N"}[state.sample_id]
        return Score(value=letter, explanation=f"It earns a {letter}.")

    return score


@scorer(metrics={"polite": [mean()], "words": [mean()]})
def style():
    async def score(state, target):
        return Score(value={"polite": state.epoch == 1, "words": len(state.input_text.split())})

    return score


@task
def facts():
    return Task(
        json_dataset("facts.jsonl", FACTS),
        solver=[system_message("Say yes or no."), generate()],
        scorer=[match(), letters(), style()],
        epochs=2,
    )


@tool
def thermometer():
    async def execute(thing: str):
        """Measures a thing's temperature.

        Args:
            thing: What to measure.
        """
        return "-3 degrees"

    return execute


@solver
def doubt():
    async def solve(state, generate):
        state.messages.append(ChatMessageUser(content="Are you sure?"))
        return await generate(state)

    return solve


@task
def talk():
    samples = [Sample("Is ice cold?", target="yes"), Sample("Is this BROKEN?", target="no")]
    steps = [use_tools(thermometer()), generate(), doubt()]
    return Task(samples, solver=steps, scorer=includes(), fail_on_error=False)


@task
def many(count=300):
    samples = [Sample(f"Is {number} a number?", target="yes") for number in range(count)]
    return Task(samples, scorer=match())
