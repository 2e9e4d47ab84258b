"""`show`, `export` and `compare`, on the runs that the pages are tested with."""


def test_failed_and_where_choose_readings(served):
    evalq = served.evalq
    found = evalq.json("show", "one", "--failed")
    assert (found["total_items"], found["total_readings"], len(found["items"])) == (25, 35, 25)
    assert {row["score"] for item in found["items"] for row in item["readings"]} == {0}

    rows = evalq.rows("one", "--where=score=0.0", "--where=model=lab/mid", "--where=size=small")
    assert [row["item"][-1] for row in rows] == list("13579")

    assert "No reading of one has model=mid" in evalq.error("export", "one", "--where=model=mid")

    said = evalq("show", "one", "--where=score=0", "--limit=1").stdout
    assert "What is 1 + 100?" in said and "lab/best" not in said and "What is 2" not in said
    assert "35 readings of 25 items" in said


def test_a_column_named_score_keeps_its_meaning(evalq):
    evalq.write("items.csv", "id,prompt,target,Score\na,A?,yes,0\nb,B?,yes,1\n")
    evalq.write("answers.csv", "model,item,reply\nm,a,yes\nm,b,no\n")
    evalq("grade", "items.csv", "answers.csv")
    assert [row["item"] for row in evalq.rows("--where=score=0")] == ["a"]
    assert "No suite has two runs" in evalq.error("compare")


def test_a_reply_that_is_only_a_tool_call_shows_its_cost(evalq):
    evalq.write("items.csv", "id,prompt,target\na,A?,yes\n")
    evalq.write(
        "answers.jsonl",
        '{"model": "m", "item": "a", "reply": "", "cost_usd": 0.25,'
        ' "tool_calls": [{"name": "look", "arguments": {}}]}',
    )
    evalq("grade", "items.csv", "answers.jsonl", "--name=r")

    assert "$0.25" in evalq("show", "r", "a").stdout
