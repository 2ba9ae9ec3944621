from django.contrib.auth import views as auth
from django.urls import include, path, reverse_lazy

from devorch.web import controls, evaluations, pages

set_password = auth.PasswordResetConfirmView.as_view(
    template_name="registration/set_password.html",
    post_reset_login=True,
    post_reset_login_backend="django.contrib.auth.backends.ModelBackend",
    success_url=reverse_lazy("projects"),
)
project_routes = [
    path("", pages.execution, name="execution"),
    path("activate", controls.activate, name="activate"),
    path("pause", controls.pause, name="pause"),
    path("resume", controls.resume, name="resume"),
    path("try-again", controls.try_again, name="try-again"),
    path("take-over", controls.take_over, name="take-over"),
    path("modules/<str:name>/parallelize", controls.parallelize, name="parallelize"),
    path("new-task", pages.new_task, name="new-task"),
    path("tasks/", pages.task_list, name="tasks"),
    path("tasks/<str:key>/", pages.task, name="task"),
    path("tasks/<str:key>/transcript", pages.transcript, name="transcript"),
    path("tasks/<str:key>/unblock", controls.unblock, name="unblock"),
    path("tasks/<str:key>/cancel", controls.cancel, name="cancel"),
    path("actions/<int:number>/approve", controls.approve, name="approve"),
    path("actions/<int:number>/deny", controls.deny, name="deny"),
    path("actions/<int:number>/diff", pages.push_diff, name="push-diff"),
    path("pulls/approve", controls.approve_pulls, name="approve-pulls"),
    path("pulls/<int:number>/", pages.pull, name="pull"),
    path("pulls/<int:number>/diff", pages.diff, name="diff"),
    path("pulls/<int:number>/request-changes", controls.request_changes, name="request-changes"),
    path("pulls/<int:number>/close", controls.close, name="close"),
]
urlpatterns = [
    path("", pages.projects, name="projects"),
    path("login/", auth.LoginView.as_view(), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("welcome/<uidb64>/<token>/", set_password, name="welcome"),
    path("evaluations/<int:number>/", evaluations.evaluation, name="evaluation"),
    path("projects/<slug:slug>/", include(project_routes)),
]
