from agents.context import Assignment, Story, build_context


def test_when_over_the_cap_decisions_go_first_and_the_task_never(tmp_path):
    job = Assignment(
        "dev-api",
        "total",
        "Compute the total",
        description="d" * 5_000,
        decisions=["DECISION " * 1_000],
        story=Story("Cart", business_rules=["RULE " * 500]),
        feedback="FEEDBACK",
    )
    assert "DECISION" in build_context(job, tmp_path, "make test", cap=48_000)[0]

    system, task = build_context(job, tmp_path, "make test", cap=8_000)
    assert "DECISION" not in system
    assert "FEEDBACK" in task

    assert job.description in build_context(job, tmp_path, "make test", cap=100)[1]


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
