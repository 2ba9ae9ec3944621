from agents.context import Assignment, Requirements, build_context
from agents.files import WorktreeFiles


def test_when_over_the_cap_decisions_go_first_and_the_task_never():
    job = Assignment(
        "dev-api",
        "total",
        "Compute the total",
        description="d" * 5_000,
        decisions=["DECISION " * 1_000],
        story=Requirements("Cart", business_rules=["RULE " * 500]),
        feedback="FEEDBACK",
    )
    system, task = build_context(job, "", "make test", 48_000, 48_000)
    assert "DECISION" in system
    assert "# Story\nCart" in task

    system, task = build_context(job, "", "make test", 8_000, 8_000)
    assert system.count("DECISION") < 30
    assert "FEEDBACK" in task

    assert job.description in build_context(job, "", "make test", 100, 100)[1]


def test_a_section_that_has_no_room_is_cut_with_a_mark_and_not_dropped():
    job = Assignment("a", "k", "T", description="d" * 9_000, decisions=["Use cents." * 100])
    system, _ = build_context(job, "", "t", 8_000, 8_000)
    assert "# Architecture decisions\nUse cents." in system
    assert "[… 800 characters left out …]" in system


def test_a_long_line_of_a_file_is_cut_with_a_mark(tmp_path):
    (tmp_path / "min.js").write_text("x" * 20_000 + "\nsecond")
    assert "4,000 characters left out" in WorktreeFiles(tmp_path).read("min.js", 16_120)
