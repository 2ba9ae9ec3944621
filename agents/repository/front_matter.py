"""Read the front matter of a Markdown file as people write it, which is often not valid YAML."""

import re

import yaml

from agents.text import printable

BLOCK = re.compile(r"\s*---[ \t]*\n(.{0,20000}?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^([\w-]+):(.*(?:\n(?![\w-]+:).*)*)", re.MULTILINE)


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the fields, each as one line of text, and the rest of the file."""
    if not (block := BLOCK.match(text)):
        return {}, text.strip()
    fields = {
        name: " ".join(printable(_value(raw)).split()) for name, raw in FIELD.findall(block[1])
    }
    return fields, text[block.end() :].strip()


def items(value: str) -> list[str]:
    """Split a field at its commas, except those in a glob's braces."""
    parts = (part.strip("[]\"' ") for part in re.split(r",(?![^{]*})", value))
    return [part for part in parts if part]


def _value(raw: str) -> str:
    try:
        value = yaml.load(f"field: {raw}", yaml.BaseLoader)["field"]
    except (yaml.YAMLError, RecursionError, ValueError):  # such as a colon in a sentence, or `*.ts`
        return re.sub(r"\n\s*- ", ",", raw)
    if isinstance(value, dict):
        # Of a map inside it, such as the commands that a tool may run, only the default counts.
        flat = {key: v.get("*") if isinstance(v, dict) else v for key, v in value.items()}
        return ", ".join(f"{key}: {each}" for key, each in flat.items() if isinstance(each, str))
    if isinstance(value, list):
        return ", ".join(each for each in value if isinstance(each, str)) or "[]"
    return str(value)
