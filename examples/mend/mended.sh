# The item's column `cases` arrives as JSON. The model's program runs in a process of its own, so
# that it cannot end the tests early and pass.
cat > "$TMPDIR/test_hidden.py" <<'END'
import json, os, subprocess
import pytest

@pytest.mark.parametrize(("text", "right"), json.loads(os.environ["cases"]).items())
def test_duration(text, right):
    printed = subprocess.check_output(["python", "seconds.py", text], text=True).strip()
    assert printed == str(right)
END
pytest --quiet --tb=line "$TMPDIR"
