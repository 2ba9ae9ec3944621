from agents.context import Assignment, Requirements, build_context
from agents.files import WorktreeFiles


def test_when_over_the_cap_decisions_go_first_and_the_task_never(tmp_path):
    job = Assignment(
        "dev-api",
        "total",
        "Compute the total",
        description="d" * 5_000,
        decisions=["DECISION " * 1_000],
        story=Requirements("Cart", business_rules=["RULE " * 500]),
        feedback="FEEDBACK",
    )
    system, task = build_context(job, tmp_path, "make test", 48_000)
    assert "DECISION" in system
    assert "# Story\nCart" in task

    system, task = build_context(job, tmp_path, "make test", 8_000)
    assert system.count("DECISION") < 30
    assert "FEEDBACK" in task

    assert job.description in build_context(job, tmp_path, "make test", 100)[1]


def test_agents_files_are_read_on_the_way_to_the_module_but_not_through_a_link_out(tmp_path):
    worktree = tmp_path / "worktree"
    for folder in ("src/api", "src/web"):
        (worktree / folder).mkdir(parents=True)
        (worktree / folder / "AGENTS.md").write_text(f"About {folder}")
    (tmp_path / "private").write_text("PRIVATE")
    (worktree / "AGENTS.md").symlink_to(tmp_path / "private")
    system, _ = build_context(Assignment("a", "k", "T", paths=["src/api"]), worktree, "t", 48_000)
    assert "About src/api" in system
    assert "About src/web" not in system
    assert "PRIVATE" not in system


def test_other_agents_notes_are_read_and_a_link_to_the_same_text_counts_once(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/copilot-instructions.md").write_text("Use tabs.")
    (tmp_path / "CLAUDE.md").write_text("Run the linter.")
    (tmp_path / "AGENTS.md").symlink_to("CLAUDE.md")
    system, _ = build_context(Assignment("a", "k", "T"), tmp_path, "t", 48_000)
    assert (system.count("Use tabs."), system.count("Run the linter.")) == (1, 1)


def write_rules(folder, counts):
    """Files of numbered rules, of about 85 characters each. Returns all the rules."""
    rules = []
    for name, count in counts.items():
        lines = [f"Rule {number} of {name}: {'be careful ' * 5}end." for number in range(count)]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines))
        rules += lines
    return rules


RULES = {"AGENTS.md": 165, "src/AGENTS.md": 3, ".github/copilot-instructions.md": 82}


def test_the_repositorys_notes_arrive_whole_where_they_fit_the_window(tmp_path):
    rules = write_rules(tmp_path, RULES)
    job = Assignment("a", "k", "T", paths=["src"], feedback="f" * 30_000, decisions=["d" * 30_000])
    system, _ = build_context(job, tmp_path, "t", 32_768)
    assert [rule for rule in rules if rule not in system] == []


def test_notes_that_do_not_fit_are_cut_with_the_line_to_read_on_from(tmp_path):
    rules = write_rules(tmp_path, RULES)
    system, _ = build_context(Assignment("a", "k", "T", paths=["src"]), tmp_path, "t", 8_000)
    assert system.count("of src/AGENTS.md") == 3
    arrived = sum(rule in system for rule in rules[:165])
    assert 0 < arrived < 165
    assert f"Read AGENTS.md from line {arrived + 1} " in system
    assert "Read .github/copilot-instructions.md from line" in system


def test_a_section_that_has_no_room_is_cut_with_a_mark_and_not_dropped(tmp_path):
    job = Assignment("a", "k", "T", description="d" * 9_000, decisions=["Use cents." * 100])
    system, _ = build_context(job, tmp_path, "t", 8_000)
    assert "# Architecture decisions\nUse cents." in system
    assert "[… 800 characters left out …]" in system


def test_a_long_line_of_a_file_is_cut_with_a_mark(tmp_path):
    (tmp_path / "min.js").write_text("x" * 20_000 + "\nsecond")
    assert "4,000 characters left out" in WorktreeFiles(tmp_path).read("min.js", 16_120)
