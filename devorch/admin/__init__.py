"""The Django admin. Its forms edit descriptions and settings. Its actions call domain functions."""

from django.contrib.auth.models import User

from devorch import models
from devorch.admin import backlog, modules, oversight, projects, users
from devorch.admin.scoping import Site

site = Site()
site.register(models.Project, projects.ProjectAdmin)
site.register(models.Module, modules.ModuleAdmin)
site.register(models.Agent, modules.AgentAdmin)
site.register(models.Story, backlog.StoryAdmin)
site.register(models.Task, backlog.TaskAdmin)
site.register(models.Decision, backlog.DecisionAdmin)
site.register(models.Action, oversight.ActionAdmin)
site.register(models.Event, oversight.EventAdmin)
site.register(models.ApiToken, oversight.TokenAdmin)
site.register(User, users.UserAdmin)
