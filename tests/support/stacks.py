"""Backlogs whose tasks depend on one another, and an agent that works through them."""

from devorch.api.objects import status_document
from devorch.review import pulls
from tests.support.replies import done, write

CASES = """ls *.case | sed 's|.*|<testcase name="&"/>|'"""
ONE_TEST_A_FILE = f'echo "<testsuite>$({CASES})</testsuite>" >$DEVORCH_JUNIT'


def graph(**needs):
    """Return the settings for tasks, each given with its dependencies, as in `b="a", d="b c"`."""
    tasks = [
        {"key": key, "title": f"Do {key}", "depends_on": parents.split()}
        for key, parents in needs.items()
    ]
    return {"tasks": tasks, "stack": 8}


def chain(keys):
    return graph(**dict(zip(keys, ["", *keys], strict=False)))


def writes_own_file(request):
    return write(f"{request.task}.txt", f"{request.task}\n") + done(f"Wrote {request.task}.")


def text_files(repo, revision="main"):
    """Return the names of a commit's .txt files, without their ending, as one sorted string."""
    return "".join(sorted(n.removesuffix(".txt") for n in repo.files(revision) if ".txt" in n))


def stacked_on(shop):
    return {p["task"]: p["stackedOn"] for p in status_document(shop.project)["pullRequests"]}


def correct(shop, model, key, *replies):
    model.script(key, *replies)
    pulls.request_changes(shop.owner, shop.pull(key), "Change it.")
    shop.settle()
