"""What the agent is told, and the room and tools that it gets."""

from devorch.review.pulls import request_changes
from tests.support.replies import call, done, write


def test_a_model_has_room_to_think_and_gets_more_after_a_cut(shop, model):
    thinks = write("a.txt").but(output_tokens=12_000)
    model.script("a", thinks, done().but(output_tokens=20_000), done())
    modules = [{"name": "app", "effort": "low"}]
    shop.run("a", effort="high", modules=modules, limits={"task_budget": 2})
    assert shop.statuses() == {"a": "in_review"}
    assert [request.body["max_tokens"] for request in model.requests] == [16_000, 16_000, 32_000]
    assert model.requests[0].body["output_config"] == {"effort": "low"}
    assert "You have $2.00" in model.requests[0].text


def test_an_effort_that_the_model_refuses_holds_the_work_until_it_is_changed(shop, model):
    model.script("a", write("a.txt") + done())
    shop.run("a", effort="minimal")
    assert "Change or remove `effort`" in shop.project.holds.get().reason
    shop.load("a", effort="low")
    shop.wait(lambda: shop.statuses() == {"a": "in_review"})
    model.rejections.clear()


def test_an_agent_hears_every_note_and_what_its_dependencies_did(shop, model):
    shop.repo.commit({"src/tax.py": "RATE = 19\n", "rates.md": "rate = 7\n"})
    search = call("search_workspace", query=r"rate = \d+", regex=True, path="src")
    model.script("a", *(write("a.txt", text) + done(f"Wrote {text}.") for text in "xyz"))
    model.script("b", search + call("read_file", path="."), write("b.txt") + done())
    shop.run(tasks=[{"title": "a"}, {"title": "b", "depends_on": ["a"]}])
    for note in ("Use cents.", "Round half up."):
        request_changes(shop.owner, shop.pull("a"), note)
        shop.settle()
    last = model.heard("a")[-1].text
    assert (last.count("Use cents."), last.count("Round half up.")) == (1, 1)

    shop.merge("a")
    assert "Wrote x.\nWrote y.\nWrote z." in model.heard("b")[0].text
    assert model.results("b") == ["src/tax.py:1:RATE = 19", "README.md\na.txt\nrates.md\nsrc/"]
