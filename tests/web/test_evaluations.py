"""An evaluation's page."""

from devorch.models import Evaluation


def evaluation_of(shop):
    evaluation = Evaluation.objects.create(name="shop", budget_micros=5_000_000)
    evaluation.projects.add(shop.project)
    for number, (key, result) in enumerate({"review": "solved", "stuck": "undelivered"}.items()):
        commit = evaluation.commits.create(sha=str(number) * 40, title=f"<b>{key}")
        commit.trials.create(task=shop.task(key), result=result, detail=f"Why {key}.")
    evaluation.commits.create(sha="f" * 40, title="Docs", skipped_for="it has no tests")
    return evaluation


def test_it_plots_each_entrant_leads_to_transcripts_and_is_for_members(morning):
    path = f"/evaluations/{evaluation_of(morning).pk}/"
    viewer, outsider = (morning.client(morning.member(role)) for role in ("viewer", None))
    page = viewer.get(path).text
    assert "1 of 2: 50% (9% to 91%)" in page
    assert 'cy="110"' in page
    assert f'href="/projects/{morning.slug}/tasks/stuck/"' in page
    assert '<small class="prose">Why stuck.</small>' in page
    assert morning.project.model in page.partition("<table>")[2].partition("</tr>")[0]
    assert "&lt;b&gt;stuck" in page
    assert path in viewer.get("/").text
    assert path not in outsider.get("/").text
    assert (outsider.get(path).status_code, morning.client().get(path).status_code) == (404, 302)
