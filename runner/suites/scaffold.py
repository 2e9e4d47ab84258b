"""What `evalq init` writes."""

import csv
import os
import shutil
from pathlib import Path

import msgspec

from evalq.providers.errors import InputError
from evalq.runner.suites.built_in import built_in_folders
from evalq.runner.suites.suite import Suite

_STARTER = Path(__file__).with_name("starter")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
_KEY_FILE = "key.csv"
_KEYED_BY_EYE = ("dashboard", "incidents")
_FORMS = {"number": "a number", "clock": "HH:MM, or none", "boolean": "true or false"}


def copy_suite(built_in: str | None, folder: Path) -> list[Path]:
    sources = built_in_folders(built_in) if built_in else [_STARTER]
    files = {
        path.relative_to(source): path
        for source in reversed(sources)
        for path in sorted(source.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    _refuse_to_overwrite([folder / file for file in files])
    for file, path in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / file)
    return [folder / file for file in files]


def write_empty_key(suite: Suite, images: Path, folder: Path) -> list[Path]:
    """A suite like `suite`, over the user's own images, with a key to fill in."""
    if suite.spec.name not in _KEYED_BY_EYE:
        raise InputError(
            f"{suite.spec.name} needs more of an item than an image and its answers. "
            f"Use --images with --from {' or '.join(_KEYED_BY_EYE)}."
        )
    # macOS leaves a hidden `._NAME.png`, which is no image, beside each file that it copies.
    visible = images.rglob("[!.]*")
    found = sorted(path for path in visible if path.suffix.lower() in _IMAGE_SUFFIXES)
    if not found:
        raise InputError(f"{images} holds no PNG, JPEG, WebP or GIF file. Check --images.")
    suite_file, key_file = folder / "suite.toml", folder / _KEY_FILE
    _refuse_to_overwrite([suite_file, key_file])
    folder.mkdir(parents=True, exist_ok=True)
    columns = {written.column: written.rule for written in suite.key.written.values()}
    with key_file.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *suite.image_columns, *columns])
        for number, image in enumerate(found, 1):
            # Starting with ./ keeps a file's name from being taken for a formula.
            path = f"./{os.path.relpath(image, folder)}"
            writer.writerow([f"image_{number:03}", path, *[""] * len(columns)])
    legend = "".join(
        f"#   {column}: {', '.join(rule.choices) or _FORMS.get(rule.grade, 'text')}\n"
        for column, rule in columns.items()
    )
    name = msgspec.json.encode(folder.resolve().name).decode()
    suite_file.write_text(
        f"# Fill in {_KEY_FILE}. A cell that is left empty is not graded.\n{legend}"
        f'name = {name}\nextends = "{suite.spec.name}"\nitems = "{_KEY_FILE}"\n',
        encoding="utf-8",
    )
    return [suite_file, key_file]


def _refuse_to_overwrite(paths: list[Path]) -> None:
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} already exists, and nothing was written. Name a new folder.")
