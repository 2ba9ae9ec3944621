import tracemalloc

from devorch.api.objects import status_document
from devorch.models import Project, Task


def peak_of_status(slug, dependencies):
    project = Project.objects.create(slug=slug)
    module = project.modules.create(name="app")
    tasks = Task.objects.bulk_create(
        Task(project=project, module=module, key=f"t{n}", description="words " * 200)
        for n in range(300)
    )
    link = Task.depends_on.through
    link.objects.bulk_create(
        link(from_task=task, to_task=other) for task in tasks[50:] for other in tasks[:dependencies]
    )
    tracemalloc.start()
    last = status_document(project)["tasks"][-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, last["waitsFor"]


def test_dependencies_add_little_to_the_memory_of_a_status(database):
    few, _ = peak_of_status("few-dependencies", 1)
    many, waits_for = peak_of_status("many-dependencies", 50)
    assert waits_for == "the merge of t0, t1, t2, t3, t4 and 45 more"
    assert many < 2 * few
