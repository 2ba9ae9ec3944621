"""From a backlog to merged pull requests."""

import pytest

from devorch.execution import activation
from devorch.models import Autonomy
from tests.support.replies import call, done, sh, write
from tests.support.repo import Repo

pytestmark = [pytest.mark.both_stacks, pytest.mark.quick]


def test_a_real_agent_delivers_a_proven_pr_and_a_person_merges_it(shop, model):
    shop.repo.commit({"cart.txt": "total: BUG\n", "AGENTS.md": "Prefer cents.\n"})
    story = {
        "title": "Shopping cart",
        "business_rules": ["Tax is 20%"],
        "definition_of_done": ["Rounding is tested"],
        "tasks": [{"key": "total", "title": "Compute the total"}],
    }
    model.script(
        "total",
        call("search_workspace", query="bug") + call("read_file", path="cart.txt"),
        call("edit_file", path="cart.txt", old_text="BUG", new_text="12") + sh("git diff --stat"),
        done("Summed the lines."),
    )
    shop.run(stories=[story])

    found, read, _, diff = model.results("total")
    assert (found, read) == ("cart.txt:1:total: BUG", "1\ttotal: BUG")
    assert diff.startswith("exit 0\n cart.txt | 2")
    assert "Prefer cents." in model.requests[0].text
    assert "Tax is 20%" in model.requests[0].text
    pull = shop.pull("total")
    assert (pull.title, pull.branch) == ("Shopping cart: Compute the total", "feature/total")
    for part in ("- [ ] Rounding is tested", "Summed the lines.", pull.head_sha, "of $0.50"):
        assert part in pull.body
    assert shop.repo.git("log", "-1", "--format=%an", pull.branch) == "dev-app[bot]"
    assert shop.task("total").spent_micros == pytest.approx(model.bill(), abs=3)
    assert (shop.repo.path / "cart.txt").read_text() == "total: BUG\n"

    assert shop.merge("total").status == "executed"
    assert (shop.repo.path / "cart.txt").read_text() == "total: 12\n"
    assert shop.statuses() == {"total": "done"}


def test_the_noop_agent_calls_no_model_and_runs_no_setup_or_suite(shop, model):
    shop.run("a", impl="noop", setup="false", test="false")
    shop.merge("a")
    assert "NOOP-a.md" in shop.repo.files()
    assert "Not tested" in shop.pull("a").body
    assert model.requests == []


def test_two_prs_from_one_base_both_survive_and_the_next_task_starts_from_them(shop):
    tasks = [{"title": "a"}, {"title": "b"}, {"title": "c", "depends_on": ["a", "b"]}]
    shop.run(impl="noop", tasks=tasks)
    assert shop.statuses() == {"a": "in_review", "b": "in_review", "c": "todo"}
    assert "NOOP-a.md" not in shop.repo.files("feature/b")
    shop.merge("a")
    shop.merge("b")
    assert shop.repo.files("feature/c") == {"README.md", "NOOP-a.md", "NOOP-b.md", "NOOP-c.md"}


def test_tasks_go_by_priority_then_age_and_a_draft_story_holds_its_own_back(shop):
    tasks = [{"title": "old"}, {"title": "new"}, {"title": "urgent", "priority": 5}]
    draft = {"title": "Later", "status": "draft", "tasks": [{"title": "held", "priority": 9}]}
    shop.run(impl="noop", tasks=tasks, stories=[draft])
    assert [pull.task.key for pull in shop.project.pulls.order_by("number")] == [
        "urgent",
        "old",
        "new",
    ]


def test_sixteen_agents_start_at_once_on_a_repository_not_yet_cloned(shop):
    keys = [f"t{number}" for number in range(16)]
    modules = [{"name": key} for key in keys]
    shop.run(impl="noop", modules=modules, tasks=[{"title": key, "module": key} for key in keys])
    branches = {f"feature/{key}" for key in keys}
    assert set(shop.statuses().values()) == {"in_review"}
    assert shop.repo.branches() == {"main", *branches}
    assert set(shop.workspace_git("branch", "--format=%(refname:short)").split()) == branches
    assert not shop.project.runs.exclude(last_error="").exists()


def test_the_default_branch_may_be_master_and_someone_elses_branch_is_left_alone(shop, tmp_path):
    shop.repo = Repo(tmp_path / "old", branch="master")
    theirs = shop.repo.commit({"README.md": "Old.\n"})
    shop.repo.git("checkout", "-qb", "feature/a")
    shop.run("a", impl="noop")
    assert (shop.pull("a").branch, shop.pull("a").target) == ("feature/a-2", "master")
    assert shop.repo.tip("feature/a") == theirs


def test_titles_in_any_script_of_any_length_or_twice_the_same_get_distinct_branches(shop):
    titles = [
        "Same",
        "Same",
        "Корзина",
        "购物车",
        "🛒",
        "🎁",
        "x" * 5000,
        "x" * 5001,
        "--force; $(id)",
    ]
    shop.run(impl="noop", tasks=[{"title": title} for title in titles])
    assert len(shop.repo.branches() - {"main"}) == shop.project.pulls.count() == len(titles)


def test_a_bare_repository_takes_branches_and_merges(shop, tmp_path):
    shop.repo.git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    shop.run("a", impl="noop", repo=(tmp_path / "bare.git").as_uri())
    shop.merge("a")
    assert shop.repo.git("-C", tmp_path / "bare.git", "show", "main:NOOP-a.md")


def test_a_suggestion_comes_once_and_the_added_agent_inherits_everything(shop):
    shop.load("a", "b", "c")
    shop.activate(impl="noop")
    first = shop.agent()
    first.instructions, first.iterations, first.task_budget_micros = "Be brief.", 7, 123
    first.save()
    Autonomy.objects.create(agent=first, action_type="git_merge", verdict="auto_approve")
    second = activation.parallelize(shop.owner, first.module)
    shop.attend()
    shop.activate()
    shop.settle()

    assert len(shop.events("execution.parallelization_suggested")) == 1
    inherited = (second.impl, second.task_budget_micros, second.iterations, second.instructions)
    assert (second.name, *inherited) == ("dev-app-2", "noop", 123, 7, "Be brief.")
    fields = ("action_type", "verdict", "seeded")
    assert set(second.autonomies.values_list(*fields)) == set(first.autonomies.values_list(*fields))


def test_activating_again_keeps_impl_limits_and_a_persons_autonomy(shop):
    shop.load()
    shop.activate(impl="noop", task_budget_micros=7)
    shop.agent().autonomies.filter(action_type="git_push").update(verdict="deny", seeded=False)
    shop.activate()
    agent = shop.project.agents.get()
    assert (agent.impl, agent.allowance_micros) == ("noop", 7)
    assert dict(agent.autonomies.values_list("action_type", "verdict")) == {
        "terminal": "auto_approve",
        "git_commit": "auto_approve",
        "git_push": "deny",
        "pr_open": "auto_approve",
    }


def test_agent_ids_stay_unique_beside_a_module_named_api_2(shop):
    shop.load(modules=[{"name": "api"}, {"name": "api-2"}])
    shop.activate(impl="noop", agents_per_module=2)
    assert {agent.name: agent.module.name for agent in shop.project.agents.all()} == {
        "dev-api": "api",
        "dev-api-2": "api-2",
        "dev-api-3": "api",
        "dev-api-2-2": "api-2",
    }


def test_switching_to_the_noop_stops_spending_and_delivers_no_unproven_work(shop, model):
    model.script("a", write("a.txt", "BUG") + sh("touch x"))
    shop.run("a", permissions={"ask": ["Terminal(touch)"]})
    shop.activate(impl="noop", task_budget_micros=100_000)
    shop.settle()
    assert (shop.statuses(), shop.task("a").budget_micros) == ({"a": "needs_real_agent"}, 100_000)
    assert (shop.repo.branches(), len(model.requests)) == ({"main"}, 1)


def test_a_pause_stops_a_run_at_its_next_turn_and_resume_continues_it(shop, model):
    def pause_meanwhile(request):
        activation.pause(shop.owner, shop.project)
        return write("a.txt")

    model.script("a", pause_meanwhile, done())
    shop.start("a")
    shop.wait(lambda: shop.project.runs.filter(turns=1, lease_until=None).exists())
    assert len(model.requests) == 1
    activation.resume(shop.owner, shop.project)
    shop.settle()
    assert (shop.statuses(), shop.project.runs.count()) == ({"a": "in_review"}, 1)
