"""An app is always given the system text."""

import pytest

import evalq

SUITE = {"prompt": "{{ q }}", "items": [{"q": "Why?"}]}


def replies(models, **options):
    return [row["reply"] for row in evalq.run(SUITE, models, **options).rows()]


def test_an_app_that_takes_only_the_prompt_gets_the_system_text_there(user):
    echo = evalq.app(lambda prompt: prompt, name="echo", version="1")
    both = evalq.app(lambda prompt, messages: f"{messages[0]['content']}|{prompt}", name="both")

    assert replies([echo, both], system="Be brief.") == ["Be brief.\n\nWhy?", "Be brief.|Why?"]
    assert replies(echo) == ["Why?"]
    assert evalq.run(SUITE, echo, system="Be brief.").status["calls"] == 0


def test_an_app_that_words_its_own_question_is_refused_a_system_text(user):
    with pytest.raises(evalq.InputError, match="--system would not reach own"):
        replies({"own": lambda item: item["q"]}, system="Be brief.")


def test_the_replies_to_a_system_text_can_be_graded_again_for_nothing(user):
    user.write("app.py", "def answer(prompt):\n    return prompt\n")
    first = evalq.run(SUITE, "app.py:answer", system="Be brief.")

    again = evalq.run(SUITE, f"run:{first.name}", system="Be brief.")

    assert (again.status["calls"], again.replies) == (0, {"app.py:answer": "Be brief.\n\nWhy?"})
