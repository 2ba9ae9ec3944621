"""A pushed branch and a PR provider, without the database or workers."""

from dataclasses import replace

from django.conf import settings

from gitops.providers import Pull, TryLater
from gitops.providers.gitea import GiteaProvider
from gitops.providers.github import GitHubProvider
from gitops.providers.local import LocalProvider
from gitops.remote import Token
from gitops.workspace import Workspace
from tests.support.servers import GITEA_TOKEN, GITHUB_TOKEN, wait_for


class Proposal:
    def __init__(self, kind, host, tmp_path, files=None, token=None):
        self.kind, self.host = kind, host
        self.token = token or (GITEA_TOKEN if kind == "gitea" else GITHUB_TOKEN)
        self.workspace = Workspace(
            tmp_path / "workspace", host.clone_url, token=Token(host.url, self.token)
        )
        self.provider = self.connect()
        head = host.repo.commit(files or {"a.txt": "fine\n"})
        self.workspace.git("fetch", "-q", str(host.repo.path))
        self.workspace.remote.push(head, "feature/a", expected="")
        self.draft = Pull("feature/a", "main", head, "Title", "Body")

    def connect(self, token=None):
        if self.kind == "local":
            return LocalProvider(self.workspace)
        provider, url = GitHubProvider, settings.ENV.github_url
        if self.kind == "gitea":
            provider, url = GiteaProvider, self.host.url
        return provider(self.workspace, str(url), token or self.token, self.host.name, "merge")

    def publish(self):
        return replace(self.draft, number=self.provider.publish(self.draft, "3 passed").number)

    def merge(self, pull):
        """Merge the PR, retrying while Gitea is still checking the last push."""

        def attempt():
            try:
                return self.provider.merge(pull, self.tested(pull))
            except TryLater as reason:
                if "try again later" not in str(reason):
                    raise

        return wait_for(attempt)

    def tested(self, pull):
        """Build the merge commit that the merge queue would build now."""
        tip = self.workspace.fetch("main", self.host.git("rev-parse", "main"))
        tree = self.workspace.merge(tip, pull.head).tree
        return self.workspace.commit(tree, [tip, pull.head], "Merge")
