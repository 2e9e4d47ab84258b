"""A repeat takes over its grades, but never one that today's suite or replies would not give."""

import pytest

from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.runs import snapshot
from evalq.runner.runs.results.grade_pages import load_grades, save_grades

SUITE = 'name = "sums"\nitems = "items.csv"\nprompt = "{{ q }}"\n[checks.a]\n'
ITEMS = "id,q,a\n" + "".join(f"i{number},Sum {number}?,{number}\n" for number in range(7))


@pytest.fixture
def scores(rig, monkeypatch):
    """Runs a suite, and returns its scores with the number of grades that were computed."""
    rig.simulator.put("m", replies=["The answer is 3."])
    rig.simulator.put("n", replies=["The answer is 4."])
    rig.configure()
    computed, grade = [], SuiteGrader.grade
    monkeypatch.setattr(SuiteGrader, "grade", lambda *given: computed.append(1) or grade(*given))
    monkeypatch.setattr(snapshot, "_READINGS_A_PAGE", 4)

    async def run(check='grade = "number"', items=ITEMS, models="lab/m", **options):
        rig.evalq.write("items.csv", items)
        rig.evalq.write("suite.toml", SUITE + check)
        await rig.run("suite.toml", models, **options)
        computed.clear()
        readings = await rig.readings(rig.latest)
        passed = [(each.model, each.item.id) for each in readings if each.grade.score == 1]
        return passed, len(computed)

    return run


async def test_a_repeat_computes_no_grade_and_another_model_only_its_own(scores):
    assert await scores() == ([("lab/m", "i3")], 7)
    assert await scores() == ([("lab/m", "i3")], 0)
    assert await scores(models="lab/n,lab/m") == ([("lab/m", "i3"), ("lab/n", "i4")], 7)
    assert await scores(models="lab/n") == ([("lab/n", "i4")], 0)


async def test_a_changed_answer_option_or_reply_is_graded_anew(rig, scores):
    await scores()
    mended = ITEMS.replace("Sum 5?,5", "Sum 5?,3")
    assert await scores(items=mended) == ([("lab/m", "i3"), ("lab/m", "i5")], 1)
    passed, computed = await scores('grade = "number"\nabsolute = 1')
    assert ([item for _, item in passed], computed) == (["i2", "i3", "i4"], 7)
    rig.simulator.put("m", replies=["The answer is 6."])
    assert await scores(fresh=True) == ([("lab/m", "i6")], 7)
    assert await scores() == ([("lab/m", "i6")], 0)


async def test_an_earlier_run_that_graded_only_other_readings_is_passed_over(rig, scores):
    await scores(models="lab/m,lab/n")
    grades = await load_grades(rig.store, rig.latest.name, 0)
    of_the_other_model = {number: grade for number, grade in grades.items() if number % 2}
    await save_grades(rig.store, rig.latest.name, 0, of_the_other_model)

    assert await scores() == ([("lab/m", "i3")], 2)


async def test_a_python_grader_is_always_asked_again(rig, scores, monkeypatch):
    monkeypatch.setenv("EVALQ_HOME", str(rig.evalq.home))
    verdict = rig.evalq.write("verdict.txt", "")
    rig.evalq.write(
        "grader.py", f"def grade(answer, item):\n    return bool(open({str(verdict)!r}).read())\n"
    )
    assert await scores('grade = "python"') == ([], 7)
    verdict.write_text("pass")
    assert len((await scores('grade = "python"'))[0]) == 7
