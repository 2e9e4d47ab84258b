import evalq

CHECKS = {
    "right": {"grade": "contains", "expected": "fact"},
    "retrieved": {"grade": "contains", "expected": "fact", "on": "extra.context"},
    "quick": {"grade": "latency", "at_most": 5, "weight": 0},
}


def test_the_bot_finds_and_states_the_facts():
    suite = {"items": "questions.csv", "prompt": "{{ question }}", "checks": CHECKS}
    evalq.run(suite, models="bot", fail_under=[0.9, "quick=0.8"])
