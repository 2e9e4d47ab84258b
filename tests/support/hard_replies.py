"""Replies that are hard to format: rich, hostile, huge, or slow to parse."""

import json

RICH = r"""### Working 🙂

| part | cost |
|:--|--:|
| **bolt** | $5 to $10 |

- 2*3*4 is 24, and \( \frac{36}{2} \) is half.

```python
def total():  # It adds.
    return 9 + 9
```

The answer is **18**, as in [the manual](https://example.org/a?b=1&c=2). Not 17."""

HOSTILE = """# Look
<script>window.ran = 1</script><img src="{at}/img" onerror="window.ran = 1">
<iframe src="{at}/frame"></iframe><style>@import "{at}/css";</style>

![a cat]({at}/cat.png) [one](javascript:window.ran=1) [two](JaVaScRiPt&#58;window.ran=1)
[three](data:text/html,x) [four](/runs) <javascript:window.ran=1>

$\\href{{javascript:window.ran=1}}{{x}}$ $\\text{{<img src={at}/tex>}}$

```"><img src={at}/fence>
code
```
The answer is 18."""

# Repeated, each of these makes some Markdown parser, formula finder or highlighter slow.
SLOW_TO_PARSE = {
    "open emphasis": "*a ",
    "open links": "[a](",
    "nested quotes": "> ",
    "open formulas": "\\( $a \\begin{align} \\boxed{",
    "formulas": "$x^2$ ",
    "table rows": "|a|b|\n|-|-|\n",
    "backticks": "`a``",
    "blocks of code": "```c\nint a(\n```\n",
    "open strings": "```js\n" + '"\\' * 20_000 + "\n```\n",
    "one word": "a",
}


def repeated(text, size=1_000_000):
    return text * (size // len(text))


def grade_replies(evalq, name, replies, expected=18, grade="number"):
    """Makes a run from {model: [reply, ...]}. Its items are q0, q1 and so on."""
    count = max(map(len, replies.values()))
    items = ({"id": f"q{n}", "target": expected} for n in range(count))
    rows = (
        {"model": model, "item": f"q{n}", "reply": reply}
        for model, own in replies.items()
        for n, reply in enumerate(own)
    )
    evalq.write(f"{name}.jsonl", "\n".join(map(json.dumps, items)))
    answers = evalq.write(f"{name}-replies.jsonl", "\n".join(map(json.dumps, rows)))
    suite = f'name = "{name}"\nitems = "{name}.jsonl"\nprompt = "Is {{{{ id }}}} flapping?"\n'
    suite += f'checks.target.grade = "{grade}"'
    evalq("grade", evalq.write(f"{name}.toml", suite), answers, f"--name={name}")
