"""The manual's reference tables say what the code has, and its links lead somewhere."""

import re
from argparse import SUPPRESS
from pathlib import Path

import pytest
import yaml
from django.core.management import get_commands, load_command_class

from agents.models.endpoints import NAMED
from devorch.api.urls import PROJECT_ROUTES
from devorch.backlog.schema import ProjectSpec
from devorch.backlog.settings import SETTINGS
from devorch.runtime.environment import Environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DJANGOS_OWN = {"changepassword"}


def section(page, start, end="\n## "):
    return (ROOT / "docs" / page).read_text().partition(start)[2].partition(end)[0]


def first_cells(text):
    return re.findall(r"^\| (.*?) \|", text, flags=re.MULTILINE)


def test_each_command_is_listed_with_its_options():
    text = section("commands.md", "## Setting up", end="## Why a task is blocked")
    listed = {}
    for row in re.findall(r"^\| `.*", text, flags=re.MULTILINE):
        for name in re.findall(r"`(\w+)[^`]*`", first_cells(row)[0]):
            listed[name] = listed.get(name, "") + row
    ours = {name for name, app in get_commands().items() if app == "devorch"}
    assert listed.keys() - DJANGOS_OWN == ours
    flags = set()
    for name in ours:
        for option in load_command_class("devorch", name).create_parser("devorch", name)._actions:
            flags.update(option.option_strings)
            if option.option_strings and option.help != SUPPRESS and option.dest != "help":
                assert option.option_strings[0] in listed[name], name
    assert set(re.findall(r"--[a-z-]+", " ".join(listed.values()))) <= flags


def test_the_example_file_is_valid_and_has_every_setting_with_its_default_limits():
    example = yaml.safe_load(section("configuration.md", "```yaml\n", end="```"))
    spec = ProjectSpec.model_validate(example)
    forges = {setting.path for setting in SETTINGS if setting.field.startswith("forge_")}
    unstated = {setting.path for setting in SETTINGS if not setting.is_stated(spec)}
    assert unstated <= forges
    assert all(f"{name}:" in section("forges.md", "#", end="\0") for name in forges - {"kind"})
    limits = [s for s in SETTINGS if s.path.startswith("limits.") and s.default is not None]
    assert [setting.read(spec) for setting in limits] == [setting.default for setting in limits]


def test_each_variable_is_listed_with_its_default():
    table = section("configuration.md", "## Environment")
    names = set(re.findall(r"DEVORCH_(\w+)", " ".join(first_cells(table))))
    fields = {name.upper(): field for name, field in Environment.model_fields.items()}
    assert names == fields.keys() - {"ON_DEMAND"} | {NAMED.removeprefix("DEVORCH_")}
    for name, field in fields.items():
        if type(field.default) is int:
            assert f"`DEVORCH_{name}` | {field.default} |" in table


def test_each_route_of_the_api_is_listed():
    cells = " ".join(first_cells(section("api.md", "## Routes")))
    listed = {re.sub(r"\{\w+\}", "*", route) for route in re.findall("`([^`]+)`", cells)}
    assert listed == {re.sub(r"<[^>]+>", "*", route) for route in PROJECT_ROUTES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_files_that_a_page_names_exist(page):
    folders = ("agents", "benchmarks", "devorch", "gitops", "policy", "tests")
    files = "".join(f"{file}\n" for name in folders for file in (ROOT / name).rglob("*.py"))
    named = re.findall(r"`(\w[\w/]*(?:\.py|/))`", (ROOT / "docs" / page).read_text())
    assert named
    assert [name for name in named if f"/{name}" not in files] == []


def test_the_python_example_runs():
    exec(section("api.md", "```python\n", end="```"))


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 22_000
