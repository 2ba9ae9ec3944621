from csp.decorators import csp_update
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from devorch.api import plans, server, views

PROJECT_ROUTES = {
    "execution": views.ExecutionView,
    "execution/activate": views.ActivateView,
    "execution/pause": views.PauseView,
    "execution/resume": views.ResumeView,
    "execution/parallelize": views.ParallelizeView,
    "report": views.ReportView,
    "agents": views.AgentsView,
    "tasks": views.TasksView,
    "tasks/<str:key>": views.TaskView,
    "tasks/<str:key>/diff": views.TaskDiffView,
    "tasks/<str:key>/transcript": views.TranscriptView,
    "tasks/<str:key>/stop": views.StopView,
    "tasks/<str:key>/take": views.TakeView,
    "tasks/<str:key>/done": views.DoneView,
    "tasks/<str:key>/reopen": views.ReopenView,
    "tasks/<str:key>/unblock": views.UnblockView,
    "tasks/<str:key>/tell": views.TellView,
    "tasks/<str:key>/answer": views.AnswerView,
    "tasks/<str:key>/cancel": views.CancelView,
    "plans": plans.PlansView,
    "import": plans.ImportView,
    "plans/<str:key>": plans.PlanView,
    "plans/<str:key>/revise": plans.ReviseView,
    "plans/<str:key>/accept": plans.AcceptView,
    "plans/<str:key>/reject": plans.RejectView,
    "actions": views.ActionsView,
    "actions/<int:action_id>/approve": views.ApproveView,
    "actions/<int:action_id>/deny": views.DenyView,
    "pulls": views.PullsView,
    "pulls/approve": views.ApprovePullsView,
    "pulls/<int:number>/request-changes": views.RequestChangesView,
    "pulls/<int:number>/close": views.CloseView,
    "pulls/<int:number>/reopen": views.ReopenPullView,
    "pulls/<int:number>/diff": views.PullDiffView,
    "pulls/<int:number>/timeline": views.PullTimelineView,
    "events": views.EventsView,
    "doctor": server.DoctorView,
    "remove": views.RemoveView,
}
# Swagger UI styles its elements inline. It shows nothing but our own schema.
relaxed = csp_update({"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]})

urlpatterns = [
    path("schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("docs", relaxed(SpectacularSwaggerSplitView.as_view(url_name="schema")), name="api-docs"),
    path("projects", server.ProjectsView.as_view()),
    path("workers", server.WorkersView.as_view()),
    path(
        "projects/<str:project>/",
        include([path(route, view.as_view()) for route, view in PROJECT_ROUTES.items()]),
    ),
]
