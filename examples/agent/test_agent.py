from agent import answer

import evalq

SUITE = {"items": "requests.jsonl", "turns": "said", "checks": {"calls": {"grade": "tool_call"}}}


def test_the_agent_calls_the_right_tools():
    evalq.run(SUITE, models=answer, fail_under=0.9)
