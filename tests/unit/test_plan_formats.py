"""Reading other tools' plans, as people really save them."""

import codecs
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devorch.errors import BadInput
from devorch.planning import graph
from devorch.planning.import_files import PlanFile, find_plan_file, read_plan_file
from devorch.planning.importing import read_items
from devorch.planning.spec_files import LARGEST_FILE, LONGEST_SPEC
from tests.support.plans import KIRO, OPENSPEC, SPEC_KIT, task_master

TASK_MASTER = task_master((1, [], {"title": "Crème"}), ("2", [1], {"details": "Two\nlines"}))


def read(text, tag=""):
    return read_items(PlanFile(text, "cafe"), tag)


def tasks(text):
    """Return the title and the dependencies of each item that becomes a task, by number."""
    items = read(text).items
    skipped = {item.number for item in items if item.why_left_out}
    needs = graph.without({item.number: item.needs for item in items}, skipped)
    return {i.number: (i.title, " ".join(needs[i.number])) for i in items if i.number in needs}


def left_out(text):
    return {item.number: item.why_left_out for item in read(text).items if item.why_left_out}


def description(text, number):
    return next(item.description for item in read(text).items if item.number == number)


def test_spec_kits_stories_go_side_by_side_between_the_foundation_and_the_polish():
    assert tasks(SPEC_KIT) == {
        "2": ("Foundational (Blocking Prerequisites)", ""),
        "3": ("User Story 1 - Browse the menu", "2"),
        "4": ("User Story 2 - Search", "2"),
        "5": ("User Story 3 - Favourites", "2 3"),
        "6": ("Polish & Cross-Cutting Concerns", "3 4 5"),
    }
    listed = read(SPEC_KIT)
    assert (listed.tool, listed.title) == ("spec-kit", "Café menu")
    assert left_out(SPEC_KIT) == {"1": "Finished already"}
    assert description(SPEC_KIT, "2") == (
        "**Purpose**: What every story needs\n\n- [ ] T003 [P] Add the Menu model\n\n"
        "**Checkpoint**: The models are there"
    )
    assert "T004" in description(SPEC_KIT, "3")
    assert "Checkboxes inside code or HTML are no tasks. See line 6." in listed.remarks


def test_kiros_items_take_their_sub_items_indented_or_not():
    assert tasks(KIRO) == {
        "2": ("Take an order", ""),
        "4": ("Pay", "2"),
        "6": ("Add checkpoint support", "4"),  # ticked, but its sub-item is not
    }
    assert list(left_out(KIRO)) == ["1", "3", "5"]
    assert description(KIRO, "2") == "- [ ] 2.2 Add the crème endpoint\n    - _Requirements: 2.3_"
    assert description(KIRO, "4") == (
        "- [ ] 4.1 Charge the card\n  - Retry once\n\n- [ ] 4.2 Print the bill"
    )
    assert "2.3 Write a property test" in " ".join(read(KIRO).remarks)


def test_openspecs_groups_follow_one_another():
    assert tasks(OPENSPEC) == {"2": ("Règles", ""), "3": ("Pages", "2")}
    assert description(OPENSPEC, "2") == (
        "- [ ] 2.2 Refuse a negative tip\n  - [ ] 2.2.1 In the API too"
    )
    assert "only checks" in left_out(OPENSPEC)["4"]
    assert tasks("## 1. Validation\n- [ ] 1.1 Refuse an empty name") == {"1": ("Validation", "")}


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("- [x] 1. A\n\t\t- [ ] 1.1 b\n- [ ] 2. B", "A B"),
        ("- [ ] 1. A\n     - [ ] 2. B", "A B"),
        ("- [⚠️] 1. A\n- [WIP] 2. B\n- [✔️] 3. C", "A B"),
        ("- [x] 1. A\n- [ ]* 1.1 a\n  - [ ] 1.2 b", "A"),
        ("- [ ] 1. A\n  - [ ] 1. a\n  - [ ] 2. b\n  - [ ] 3. c\n- [ ] 2. B", "A B"),
        ("- [ ] **1. A**\n- [ ] **2.** B\n## Definition of done\n- [ ] Reviewed", "A B"),
        ("1. [ ] A\n2. [ ] B", "A B"),
        ("- [ ] 1.设置\n- [ ] 2、实现", "设置 实现"),
        ("- [ ] 1. Verify tokens\n- [ ] 2. Fix failing tests\n- [ ] 3. C", "Verify Fix C"),
        ("## 1. A\n- [ ] 404 page\n## 2. B\n- [ ] 2.1 b", "A B"),
        ("# 001 Coupons\n## 2.1 A\n- [ ] a\n## 2.2 B\n- [ ] b", "A B"),
        ("## 1. Verification\n- [x] 1.1 Send a mail\n- [ ] 1.2 Confirm it", "Verification"),
    ],
)
def test_a_list_as_people_type_it_loses_no_work(text, titles):
    assert " ".join(title.split()[0] for title, _ in tasks(text).values()) == titles


def test_what_cannot_be_used_is_named():
    text = "## Phase 1: A\n- [ ] T001 a (depends on: T099)\n## Phase 2: B\n- Migrate"
    assert left_out(text) == {"2": "It has no checkboxes"}
    assert "Phase 1 depends on T099" in read(text).remarks[0]


def test_a_phase_of_failing_tests_joins_the_phase_that_makes_them_pass():
    text = (
        "## Phase 3.1: Setup\n- [ ] T001 Start\n"
        "## Phase 3.2: Tests First (TDD)\n- [ ] T002 Test the list\n"
        "## Phase 3.3: Core\n- [ ] T003 Write the list\n"
    )
    assert tasks(text) == {"3.1": ("Setup", ""), "3.3": ("Core", "3.1")}
    assert "T002" in description(text, "3.3")


def test_task_masters_ids_are_numbers_or_text_and_a_subtask_stands_for_its_task():
    subtasks = [
        {"id": 1, "title": "Old", "status": "done"},
        {"id": 2, "title": "New", "details": None, "dependencies": [1, "5.1", "4.1"]},
    ]
    text = task_master(
        (1, [99], {"status": "done"}),
        ("2", [1], {"priority": "high", "testStrategy": ["Try it", "Again"], "details": None}),
        (3, ["2", 2.1]),
        (4, ["3.2"], {"subtasks": subtasks}),
        (5, [None], {"subtasks": ["Only a title"]}),
        (6, [], {"status": "deferred"}),
        (7, [6]),
        tag=None,
    )
    needs = {number: needs for number, (_, needs) in tasks(text).items()}
    assert needs == {"2": "", "3": "2", "4": "3 5", "5": ""}
    assert left_out(text)["7"] == "It depends on a deferred task"
    assert description(text, "2") == "How to test it: Try it\nAgain"
    assert description(text, "4") == "## New"


def test_one_tag_is_imported_and_the_others_are_named():
    tags = json.loads(task_master((1, []))) | json.loads(task_master((2, []), tag="next"))
    text = json.dumps(tags)
    assert "next" in read(text).remarks[0]
    assert [item.number for item in read(text, "next").items] == ["2"]
    with pytest.raises(BadInput, match=r"no tasks under nxt. Choose with --tag: master, next"):
        read(text, "nxt")
    assert list(tasks(task_master((3, []), tag="only"))) == ["3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (task_master((1, [7])), "Task 1 depends on 7, which is not in the file"),
        (task_master((1, [3]), (2, [1]), (3, [2])), "cycle: (1 → 3 → 2 → 1|1 → 2 → 3 → 1)"),
        (task_master((1, [1])), "cycle: 1 → 1"),
        (task_master((1, []), ("1", [])), "More than one task has the id 1"),
        (task_master((1, [], {"title": " "})), "Item 1 has an invalid title"),
        (task_master((1, {})), "Task number 1 in its list: dependencies"),
        (task_master((1, [], {"details": "x" * 100_001})), "Item 1 has an invalid description"),
        (task_master(*((n, []) for n in range(5001))), "at most 5,000"),
        ('{"master": {"tasks": [\n{"id": 1,}]}}', "Line 2 is not valid JSON"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('{"name": "a package"}', "plan --file"),
        ("# Coupons\n\nA page of prose.", "plan --file"),
        ("## Shopping\n- [ ] Milk", "plan --file"),
        ("", "plan --file"),
        ("- [ ] 1. A\n" * 50_001, "more than 50,000 lines"),
        ("".join(f"{'  ' * n}- [ ] 1. A\n" for n in range(40)), "nested more than 20 deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_be_imported_gets_a_message_with_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "split accents": lambda text: unicodedata.normalize("NFD", text).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t \n").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "no-break spaces": lambda text: text.replace("] ", "]\xa0").replace("[ ]", "[\xa0]").encode(),
    "wide boxes": lambda text: text.replace("[ ] ", "[  ]  ").replace("[x]", "[ x]").encode(),
    "tight boxes": lambda text: text.replace("- [ ] ", "-[] ").encode(),
    "wide headings": lambda text: text.replace("\n## P", "\n ##  P").encode(),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("text", [SPEC_KIT, KIRO, OPENSPEC, TASK_MASTER], ids=range(4))
def test_the_way_that_a_file_is_saved_changes_nothing(tmp_path, text, way):
    (file := tmp_path / "plan").write_bytes(WAYS_TO_SAVE[way](text))
    saved, clean = read_items(read_plan_file(file, ""), ""), read(text)
    for listed in (saved, clean):  # a comment is copied as it was typed
        listed.items[-2].description = listed.items[-2].description.partition("<!--")[0]
    assert (saved.tool, saved.title, saved.items) == (clean.tool, clean.title, clean.items)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (KIRO.encode("latin-1"), "is not UTF-8"),
        (b"PK\x03\x04\x14\x00\x06\x00", "is not UTF-8"),
        (b" " * (LARGEST_FILE + 1), "larger than 10 MB"),
    ],
    ids=["latin-1", "a word processor's", "large"],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, content, message):
    (file := tmp_path / "tasks.md").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_plan_file(file, "")


def test_a_folder_gives_its_plan_with_the_spec_files_beside_it(repo, tmp_path):
    repo.write({"specs/menu/tasks.md": SPEC_KIT, "specs/menu/spec.md": "Dishes have prices."})
    repo.write({"specs/menu/specs/tips/spec.md": "Tips too.", "specs/menu/logo.png": b"\0"})
    repo.write({"specs/menu/research.md": "x" * LONGEST_SPEC})
    (tmp_path / "diary.md").write_text("Private.")
    (repo.path / "specs/menu/plan.md").symlink_to(tmp_path / "diary.md")
    file = read_plan_file(find_plan_file(repo.path), "")
    assert file.name == "menu"
    assert file.spec == (
        "File: spec.md\n\nDishes have prices.\n\nFile: specs/tips/spec.md\n\nTips too."
    )
    assert [remark.split()[0] for remark in file.remarks] == ["Attached", "plan.md", "research.md"]
    repo.write({".kiro/specs/orders/tasks.md": KIRO})
    with pytest.raises(BadInput, match=r"several plans.*orders.*menu"):
        find_plan_file(repo.path)
    with pytest.raises(BadInput, match="plan --file"):
        find_plan_file(repo.path / "specs/menu/specs")


@st.composite
def graphs(draw):
    keys = [f"k{n}" for n in range(draw(st.integers(1, 8)))]
    needs = {
        key: draw(st.lists(st.sampled_from(keys[:n]), unique=True)) if n else []
        for n, key in enumerate(keys)
    }
    return {key: needs[key] for key in draw(st.permutations(keys))}


def below(needs, key):
    return {each for needed in needs[key] for each in (needed, *below(needs, needed))}


@given(graphs(), st.data())
def test_dropping_tasks_keeps_the_order_of_the_others(needs, data):
    dropped = data.draw(st.sets(st.sampled_from(list(needs))))
    rest = graph.without(needs, dropped)
    assert all(below(rest, key) == below(needs, key) - dropped for key in rest)
    order = graph.in_order(rest)
    assert all(order.index(each) < order.index(key) for key in rest for each in rest[key])

    def length(key):
        return 1 + max(map(length, rest[key]), default=0)

    assert len(graph.longest_chain(rest)) == max(map(length, rest), default=0)
