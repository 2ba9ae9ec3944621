"""A user's repository."""

import subprocess

import yaml

# The cheapest suite that can be red. Tests of the proof use real runners.
NO_BUGS = "! grep -rl BUG --include='*.txt' ."
PYTEST = 'PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml="$DEVORCH_JUNIT"'


class Repo:
    def __init__(self, path, branch="main"):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", f"--initial-branch={branch}")
        self.git("config", "user.name", "Owner")
        self.git("config", "user.email", "owner@example.com")

    @classmethod
    def at(cls, path):
        """Wrap a repository that already exists."""
        repo = cls.__new__(cls)
        repo.path = path
        return repo

    def git(self, *arguments, stdin=None):
        command = ["git", *arguments]
        ran = subprocess.run(command, cwd=self.path, input=stdin, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="Change things"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message)
        return self.tip("HEAD")

    def tip(self, branch="main"):
        return self.git("rev-parse", branch)

    def files(self, revision="main"):
        return set(self.git("ls-tree", "-r", "--name-only", revision).splitlines())

    def branches(self):
        return set(self.git("branch", "--format=%(refname:short)").split())

    def describe(self, project, *keys, **settings):
        """Write devorch.yaml, with a task for each key."""
        tasks = [{"key": key, "title": f"Do {key}"} for key in keys]
        document = {"project": project, "repo": ".", "test": NO_BUGS, "tasks": tasks} | settings
        file = self.path / "devorch.yaml"
        file.write_text(yaml.safe_dump(document, allow_unicode=True))
        return file
