"""Backlogs whose tasks depend on one another, and an agent that works through them."""

from tests.support.replies import done, write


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
