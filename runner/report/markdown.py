"""Summaries in GitHub's Markdown, for a pull request or a CI job's page."""

import re
from collections.abc import Sequence

from evalq.runner.analysis.comparison import Comparison
from evalq.runner.analysis.findings import Findings
from evalq.runner.report import changes
from evalq.runner.report.duel_words import ratings_grid
from evalq.runner.report.environment import split_at_code
from evalq.runner.report.headlines import headlines
from evalq.runner.report.measures import (
    corrected_text,
    estimate_columns,
    interval_text,
    legend,
    measures,
    passed_text,
    score_text,
)
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.words import counted, simulated_notice, usd

# An underscore inside a word is not markup, so it is left unescaped in names like `event_type`.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def report_markdown(
    stored: StoredRun, findings: Findings, failures: Sequence[str], notes: Sequence[str] = ()
) -> str:
    spec, rows = stored.snapshot.spec, findings.leaderboard
    shown = measures(spec, rows)
    passes = spec.pass_at is not None
    headers = [">#", "model", *([">passed"] if passes else []), ">score", ">95%"]
    is_corrected = any(row.corrected for row in rows)
    headers += [">corrected"] if is_corrected else []
    at_k = estimate_columns(rows)
    headers += [f">{title}" for title in at_k]
    headers += [*(f">{each.title}" for each in shown), ">cost", "notes"]
    cells = [
        [
            *(str(row.rank or "–"), row.label, *([passed_text(row)] if passes else [])),
            *(score_text(row), interval_text(row)),
            *([corrected_text(row)] if is_corrected else []),
            *(column[place] for column in at_k.values()),
            *(each.text(row) for each in shown),
            *(usd(row.cost_usd), ", ".join(row.notes)),
        ]
        for place, row in enumerate(rows)
    ]
    if findings.duel:
        headers, cells = ratings_grid(findings.duel)
    points = [
        f"- **{each.topic}.** {_sentences(each.text)}" for each in headlines(stored, findings)
    ]
    return _document(
        f"{spec.name}: {counted(findings.items, 'item')}, run {stored.name}",
        simulated_notice(stored.run),
        failures,
        [*map(_warning, notes), "\n".join(points), _table(headers, cells), legend(shown)],
    )


def comparison_markdown(
    before: StoredRun,
    after: StoredRun,
    comparison: Comparison,
    failures: Sequence[str],
    notes: Sequence[str] = (),
) -> str:
    blocks = list(map(_warning, [*notes, *changes.warnings(before, after, comparison)]))
    blocks += [_table(*changes.models_grid(comparison)), _table(*changes.items_grid(comparison))]
    blocks += map(_sentences, changes.summary(comparison))
    title = f"{before.name} → {after.name}"
    return _document(title, simulated_notice(before.run, after.run), failures, blocks)


def _document(title: str, notice: str, failures: Sequence[str], blocks: list[str]) -> str:
    opening = [f"## {_text(title)}", f"> {_text(notice)}" if notice else ""]
    opening += [f"**Gate failed:** {_sentences(failure)}" for failure in failures]
    return "\n\n".join(filter(None, [*opening, *blocks]))


def _warning(text: str) -> str:
    return f"**Warning:** {_sentences(text)}"


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [
        [_text(header.removeprefix(">")) for header in headers],
        ["--:" if header.startswith(">") else "---" for header in headers],
        *([_text(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _BREAKS.sub(" ", text))


def _sentences(text: str) -> str:
    """Escapes a message, but keeps the commands that it has in backticks as code."""
    pieces = enumerate(split_at_code(_BREAKS.sub(" ", text)))
    return "".join(it if place % 2 and it[0] == "`" else _text(it) for place, it in pieces)
