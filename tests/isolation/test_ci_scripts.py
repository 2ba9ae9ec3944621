"""Which files a CI definition names to be run."""

import pytest

from devorch.execution.guarded_paths import scripts_of_ci
from gitops.workspace import Workspace

WORKFLOW = """\
on: {push: {paths: [src/no.py]}}
jobs:
  a:
    steps:
      - run: |
          set -e
          TOKEN=${{ secrets.TOKEN }} ./yes.sh src/no.py
          if true; then bash -eo pipefail scripts/yes.sh; fi
          python3 -u -W error tools/yes.py src/no.py
          uv run python -m pytest src/no.py && ruff check src/no.py
          sudo -E "$GITHUB_WORKSPACE/bin/yes" | . env/yes.sh
          node -r ./hooks/yes.js ${{ github.workspace }}/main/yes.js
          sh -c 'uv run uv/yes.py'
          python setup.py sdist && make -f Makefile && python tests/test_no.py && tests/yes.sh
          bundle exec ./exec/yes && ssh host 'bash -s' < ssh/yes.sh && ./yes-${{ matrix.a }}.sh
          uv run --frozen mypy src/no.py && node --check src/no.py && shellcheck src/no.sh
      - {uses: a/linter@v1, with: {args: --strict src/no.py}}
      - {run: ./yes.sh, working-directory: web}
      - uses: ./actions/yes
"""
DEFINITIONS = {
    ".github/workflows/ci.yml": WORKFLOW,
    "actions/yes/action.yml": "runs: {steps: [{run: '${{ github.action_path }}/yes.sh'}]}",
    ".gitlab-ci.yml": "include: [{local: /yes.yml}]\na: {script: [cd gl && ruby yes.rb]}",
    "yes.yml": ".a: &a [perl yes.pl]\nb: {before_script: *a}",
    ".circleci/config.yml": "jobs: {a: {steps: [{run: {command: circle/yes.sh}}]}}",
    "app/Jenkinsfile": "stage('a') { sh '''\n./jenkins/yes.sh\n''' }",
    ".travis.yml": "script: [unclosed",
}
WAIT = """yes.sh scripts/yes.sh tools/yes.py bin/yes env/yes.sh hooks/yes.js main/yes.js uv/yes.py
tests/yes.sh web/yes.sh actions/yes/action.yml actions/yes/yes.sh yes.yml gl/yes.rb yes.pl
circle/yes.sh jenkins/yes.sh exec/yes ssh/yes.sh yes-*.sh"""


@pytest.fixture
def scripts(repo, tmp_path):
    workspace = Workspace(tmp_path / "workspace", str(repo.path))
    return scripts_of_ci(workspace, workspace.fetch("main", repo.commit(DEFINITIONS)))


def test_commands_and_interpreters_scripts_count_and_other_arguments_do_not(scripts):
    assert set(WAIT.split()) - scripts == set()
    assert scripts & {"src/no.py", "src/no.sh", "setup.py", "Makefile", "tests/test_no.py"} == set()
