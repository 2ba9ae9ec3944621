"""The report's page."""

from django.http import HttpResponse

from devorch.operations.report import USUAL_SINCE, Report, parse_since
from devorch.operations.summary import MOST_ITEMS
from devorch.web.project_view import ProjectVisit, project_view

PERIODS = {"12h": "12 hours", "24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}


@project_view
def report(visit: ProjectVisit) -> HttpResponse:
    since = visit.request.GET.get("since") or USUAL_SINCE
    report = Report(visit.project, parse_since(since))
    return visit.render("report", report=report, since=since, periods=PERIODS, most=MOST_ITEMS)
