from csp.decorators import csp_update
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from devorch.api import views

PROJECT_ROUTES = {
    "execution": views.Execution,
    "execution/activate": views.Activate,
    "execution/pause": views.Pause,
    "execution/resume": views.Resume,
    "execution/parallelize": views.Parallelize,
    "agents": views.Agents,
    "tasks": views.Tasks,
    "tasks/<str:key>": views.OneTask,
    "tasks/<str:key>/diff": views.TaskDiff,
    "tasks/<str:key>/transcript": views.Transcript,
    "tasks/<str:key>/stop": views.Stop,
    "tasks/<str:key>/take": views.Take,
    "tasks/<str:key>/done": views.Done,
    "tasks/<str:key>/reopen": views.Reopen,
    "tasks/<str:key>/unblock": views.Unblock,
    "tasks/<str:key>/cancel": views.Cancel,
    "actions": views.Actions,
    "actions/<int:action_id>/approve": views.Approve,
    "actions/<int:action_id>/deny": views.Deny,
    "pulls": views.Pulls,
    "pulls/approve": views.ApprovePulls,
    "pulls/<int:number>/request-changes": views.RequestChanges,
    "pulls/<int:number>/close": views.Close,
    "pulls/<int:number>/reopen": views.ReopenPull,
    "pulls/<int:number>/diff": views.PullDiff,
    "pulls/<int:number>/timeline": views.PullTimeline,
    "events": views.Events,
    "remove": views.Remove,
}
# Swagger UI styles its elements inline. It shows nothing but our own schema.
relaxed = csp_update({"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]})

urlpatterns = [
    path("schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("docs", relaxed(SpectacularSwaggerSplitView.as_view(url_name="schema")), name="api-docs"),
    path("projects", views.Projects.as_view()),
    path(
        "projects/<str:project>/",
        include([path(route, view.as_view()) for route, view in PROJECT_ROUTES.items()]),
    ),
]
