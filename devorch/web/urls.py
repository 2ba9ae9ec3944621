from django.contrib.auth import views as auth
from django.urls import include, path, reverse_lazy

from devorch.web import (
    controls,
    diff_views,
    evaluations,
    manage,
    pages,
    plan_pages,
    pull_controls,
    pull_page,
    report_page,
    server_pages,
    task_controls,
    task_forms,
    task_pages,
    ticked,
    tokens,
)

set_password = auth.PasswordResetConfirmView.as_view(
    template_name="registration/set_password.html",
    post_reset_login=True,
    post_reset_login_backend="django.contrib.auth.backends.ModelBackend",
    success_url=reverse_lazy("projects"),
)
execution_routes = [
    path("", pages.execution, name="execution"),
    path("report", report_page.report, name="report"),
    path("activate", controls.activate, name="activate"),
    path("pause", controls.pause, name="pause"),
    path("resume", controls.resume, name="resume"),
    path("try-again", controls.try_again, name="try-again"),
    path("take-over", controls.take_over, name="take-over"),
    path("manage", manage.manage, name="manage"),
    path("doctor", manage.doctor, name="doctor"),
    path("doctor/run", manage.run_doctor, name="run-doctor"),
    path("move", manage.move, name="move"),
    path("remove", manage.remove, name="remove"),
    path("ticked/approve", ticked.approve, name="approve-ticked"),
    path("ticked/unblock", ticked.unblock, name="unblock-ticked"),
    path("ticked/cancel", ticked.cancel, name="cancel-ticked"),
    path("modules/<str:name>/parallelize", controls.parallelize, name="parallelize"),
    path("modules/<str:name>/dismiss", controls.dismiss_suggestion, name="dismiss-suggestion"),
    path("modules/<slug:name>/restore", controls.restore_module, name="restore-module"),
    path("agents/<str:name>/resume", controls.resume_agent, name="resume-agent"),
    path("agents/<str:name>/dismiss", controls.dismiss_agent, name="dismiss-agent"),
]
task_routes = [
    path("new-task", task_forms.new_task, name="new-task"),
    path("dependency-choices", task_forms.dependency_choices, name="dependency-choices"),
    path("tasks/", task_pages.task_list, name="tasks"),
    path("tasks/<str:key>/", task_pages.task, name="task"),
    path("tasks/<str:key>/transcript", task_pages.transcript, name="transcript"),
    path("tasks/<str:key>/diff", diff_views.task_diff, name="task-diff"),
    path("tasks/<str:key>/edit", task_forms.edit, name="edit-task"),
    path("tasks/<str:key>/unblock", task_controls.unblock, name="unblock"),
    path("tasks/<str:key>/tell", task_controls.tell, name="tell"),
    path("tasks/<str:key>/answer", task_controls.answer, name="answer"),
    path("tasks/<str:key>/cancel", task_controls.cancel, name="cancel"),
    path("tasks/<str:key>/stop", task_controls.stop, name="stop"),
    path("tasks/<str:key>/take", task_controls.take, name="take"),
    path("tasks/<str:key>/done", task_controls.done, name="done"),
    path("tasks/<str:key>/reopen", task_controls.reopen, name="reopen"),
]
plan_routes = [
    path("new-plan", plan_pages.new_plan, name="new-plan"),
    path("plans/<str:key>/", plan_pages.plan, name="plan"),
    path("plans/<str:key>/accept", plan_pages.accept, name="accept-plan"),
    path("plans/<str:key>/reject", plan_pages.reject, name="reject-plan"),
    path("plans/<str:key>/revise", plan_pages.revise, name="revise-plan"),
    path("plans/<str:key>/<str:task>/move-up", plan_pages.move_up, name="move-up-in-plan"),
    path("plans/<str:key>/<str:task>/drop", plan_pages.drop, name="drop-from-plan"),
    path("plans/<str:key>/<str:task>/restore", plan_pages.restore, name="restore-in-plan"),
]
review_routes = [
    path("actions/<int:number>/approve", controls.approve, name="approve"),
    path("actions/<int:number>/deny", controls.deny, name="deny"),
    path("actions/<int:number>/diff", diff_views.push_diff, name="push-diff"),
    path("pulls/approve-stack", pull_controls.approve_stack, name="approve-stack"),
    path("pulls/<int:number>/", pull_page.pull, name="pull"),
    path("pulls/<int:number>/diff", diff_views.diff, name="diff"),
    path(
        "pulls/<int:number>/request-changes", pull_controls.request_changes, name="request-changes"
    ),
    path("pulls/<int:number>/approve", pull_controls.approve, name="approve-pull"),
    path("pulls/<int:number>/close", pull_controls.close, name="close"),
    path("pulls/<int:number>/reopen", pull_controls.reopen, name="reopen-pull"),
]
project_routes = [*execution_routes, *task_routes, *plan_routes, *review_routes]
urlpatterns = [
    path("", pages.projects, name="projects"),
    path("login/", auth.LoginView.as_view(), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("welcome/<uidb64>/<token>/", set_password, name="welcome"),
    path("new-project/", server_pages.new_project, name="new-project"),
    path("workers/", server_pages.workers, name="workers"),
    path("tokens/", tokens.tokens, name="tokens"),
    path("tokens/<int:number>/revoke", tokens.revoke, name="revoke-token"),
    path("evaluations/<int:number>/", evaluations.evaluation, name="evaluation"),
    path("projects/<slug:slug>/", include(project_routes)),
]
