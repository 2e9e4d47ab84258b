"""Tasks for the real kaggle-benchmarks: one over a table, one by itself, and one that fails."""

import kaggle_benchmarks as kbench
import pandas as pd


@kbench.task(name="fact")
def fact(llm, question, answer, **columns) -> bool:
    return answer in llm.prompt(question)


@kbench.task(name="facts")
def facts(llm) -> float:
    table = pd.read_json("facts.jsonl", lines=True)
    runs = fact.evaluate(llm=[llm], evaluation_data=table, n_jobs=2)
    return float(runs.as_dataframe().result.mean())


@kbench.task(name="sure")
def sure(llm):
    llm.prompt("Is ice cold?")
    reply = llm.prompt("Are you sure?")
    kbench.assertions.assert_in("yes", reply, expectation="It keeps to its answer.")


@kbench.task(name="broken")
def broken(llm, question) -> float:
    return len(llm.prompt(question)) / 10


questions = pd.DataFrame({"question": ["Is ice cold?", "Is this BROKEN?"]})
for model in kbench.llms.values():
    facts.run(model)
    sure.run(model)
    broken.evaluate(llm=[model], evaluation_data=questions, on_failure="continue")
