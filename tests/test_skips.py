import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NEEDY = """
from tests.support.tools import need, shared

def test_data():
    shared("absent.csv")

def test_program():
    need("absent-program")
"""


def test_no_test_skips_in_silence(tmp_path):
    (tmp_path / "test_needy.py").write_text(NEEDY)

    def summary(**env):
        command = [sys.executable, "-m", "pytest", "-q", "-c", ROOT / "pyproject.toml"]
        command += ["-p", "no:cacheprovider", "test_needy.py"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    listed = summary()
    assert "test_needy.py:5: ../shared/absent.csv is not beside the checkout" in listed
    assert "test_needy.py:8: absent-program is not on PATH" in listed
    assert "1 failed, 1 skipped" in summary(EVALQ_TEST_ALL_TOOLS="1")
