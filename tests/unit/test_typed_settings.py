"""However a setting is typed, it is read as meant, or refused with its line and the cause."""

from functools import reduce

import pytest

from agents.proof.known_failures import is_known, line_to_paste
from agents.recipe import Recipe
from devorch.backlog.file.reading import read_plan
from devorch.backlog.schema import ProjectSpec
from devorch.errors import BadInput
from policy import ActionType, Effect, Grants, Request, Role, Rule, Verdict, decide, is_protected
from tests.support.repo import Repo

HEAD = "project: shop\nrepo: .\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads a file that has this text from its third line on."""
    repo = Repo(tmp_path_factory.mktemp("typed") / "shop")
    repo.commit(dict.fromkeys([".env", ".npmrc", "src/api/a", "src/web/a", "User Guide/a"], ""))

    def read(text):
        repo.write({"devorch.yaml": HEAD + text + "\n"})
        return read_plan(repo.path / "devorch.yaml").spec

    return read


def at(spec, path):
    steps = (int(step) if step.isdigit() else step for step in path.split("."))
    return reduce(lambda node, step: node[step], steps, spec.model_dump(by_alias=True))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("review:", "review: {}"),
        ("review:  # on\ntest: x", "review: {}\ntest: x"),
        ("review: true", "review: {}"),
        ("review: off", ""),
        ("protected: live, demo", "protected: [live, demo]"),
        ("protected: ['live demo']", "protected: [live, demo]"),
        ("protected:\n  live\n  demo", "protected: [live, demo]"),
        ("protected: |\n  # ours\n  - live  # the shop\n  - demo", "protected: [live, demo]"),
        ("protected: [origin/live, refs/heads/demo]", "protected: [live, demo]"),
        ("protected: live\N{FULLWIDTH COMMA}demo", "protected: [live, demo]"),
        ("protected: hotfix/", "protected: [hotfix/*]"),
        ("protected: env/{live,demo}", "protected: [env/live, env/demo]"),
        ("guarded: deploy/**, *.{tf,hcl}", "guarded: [deploy/**, '*.{tf,hcl}']"),
        ("setup_inputs: |\n  a.txt\n  b.txt", "setup_inputs: [a.txt, b.txt]"),
        ("copy: ./.env, src/api/", "copy: [.env, src/api]"),
        ("known_failures: a::*, b::c[1, 2]", "known_failures: ['a::*', 'b::c[1, 2]']"),
        ("known_failures: lint, types", "known_failures: [lint, types]"),
        ("known_failures: a::b c::*", "known_failures: ['a::b', 'c::*']"),
        ("sandbox: {env: $A B}", "sandbox: {env: [A, B]}"),
        ("sandbox: {read: '/opt/a b:~/c /d'}", "sandbox: {read: [/opt/a b, ~/c, /d]}"),
        (
            "permissions:\n  deny: Terminal(touch), Terminal(wget)",
            "permissions: {deny: [Terminal(touch), Terminal(wget)]}",
        ),
        (
            "permissions:\n  ask: GitMerge(a, origin/b)",
            "permissions: {ask: [GitMerge(a), GitMerge(b)]}",
        ),
        (
            "modules:\n- name: a\n  paths: src/{api,web}, docs",
            "modules: [{name: a, paths: [src/api, src/web, docs]}]",
        ),
        ("tasks:\n- title: c\n  depends_on: a, b", "tasks: [{title: c, depends_on: [a, b]}]"),
        (
            "stories:\n- title: a\n  functional: |\n    - One, and\n      more\n    - Two",
            "stories: [{title: a, functional: ['One, and more', Two]}]",
        ),
        (
            "x-a: &a {acceptance: x}\ntasks: [{<<: *a, title: a, acceptance: null}]",
            "tasks: [{title: a}]",
        ),
    ],
)
def test_it_is_read_as_meant(read, typed, plain):
    assert read(typed).model_dump() == read(plain).model_dump()


@pytest.mark.parametrize(
    ("typed", "path", "value"),
    [
        ("tasks:\n- title: Fix it # soon", "tasks.0.title", "Fix it"),
        ("tasks:\n- title: Fix it  #soon", "tasks.0.title", "Fix it"),
        ("tasks:\n- title: Port to C# and a#b", "tasks.0.title", "Port to C# and a#b"),
        ("tasks:\n- title: 'Fix #1' #2", "tasks.0.title", "Fix #1"),
        ("tasks:\n  - title: a\n  #2 is next\n  - title: b", "tasks.0.title", "a"),
        ("tasks:\n- title: a\n  description:\n  priority: 1 #1", "tasks.0.description", ""),
        ("tasks:\n- {title: a, priority: 1,}", "tasks.0.priority", 1),
        ("tasks:\n- title: &t a\n  description: *t", "tasks.0.description", "a"),
        ("x-notes: {a, b}\nx-more:\n  title: See #1", "tasks", []),
        ("test: pytest -k 'a b' #it's quick", "test", "pytest -k 'a b'"),
        ("test:\n  pytest\n  -q\n  tests/a &&\n  mypy", "test", "pytest -q tests/a && mypy"),
        ("test:\n  pytest -q\n  tests", "test", "pytest -q tests"),
        ("test:\n  uv run\n  pytest", "test", "uv run pytest"),
        ("test: >\n  CI=1\n  npm test\n\n  make", "test", "CI=1 npm test\nmake"),
        ("test: >\n  make a\n    make b", "test", "make a\n  make b"),
        ("setup: >\n  pip install -e .\n  pytest\n  ruff", "setup", "pip install -e . pytest ruff"),
        ("test: true\nformat: 'true'", "test", "true"),
        ("x-a: &a pytest #quick\ntest: *a", "test", "pytest"),
        ("tasks:\n- title: Fix the login issue # soon", "tasks.0.title", "Fix the login issue"),
        ("guarded: ['app/(admin)', 'routes/$id.tsx']", "guarded.1", "routes/$id.tsx"),
        ("models: {spare: {input: 1, output: 2}}", "models.spare.input", 1),
        ("review: null", "review", None),
        ("limits:\ntasks:\nprotected:\nchecks:", "limits.iterations", 60),
        ("limits: {task_budget: $5}", "limits.task_budget", 5),
        ("autonomy:\n  git_merge:", "autonomy", {}),
        ("checks: {lint: null}", "checks", {}),
        ("protected: [v1.*, c++]", "protected", ["v1.*", "c++"]),
        ("copy: User Guide", "copy", ["User Guide"]),
        ("copy: ['a, b.csv']", "copy", ["a, b.csv"]),
        ("known_failures: cart::adds 1, 2", "known_failures", ["cart::adds 1, 2"]),
        ("stories:\n- title: a\n  functional: A, and b", "stories.0.functional", ["A, and b"]),
    ],
)
def test_what_was_always_read_correctly_still_is(read, typed, path, value):
    assert at(read(typed), path) == value


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("models: {m: {input: 0,15, output: 0,60}}", r":3: models.m.input: .*`0,15`.*no comma"),
        ("limits: {project_budget: 1,000}", r":3: limits.project_budget: .*`1,000`.*no comma"),
        ("limits:\n  project_budget: 1,000", ":4: .*no comma"),
        ("limits: {iterations: 1.000}", ":3: .*whole number"),
        ("models: {m: {input: 0.000002, output: 1}}", ":3: .*a million tokens"),
        ("tasks:\n- {title: Remove it, but keep its tests}", ":4: .*comma.*quotes"),
        ("tasks:\n- {title: Show the name, priority}", ":4: .*comma.*quotes"),
        ("checks: {lint: ruff --select E,F}", ":3: checks.lint: .*comma"),
        ("autonomy: {git_merge:deny}", ":3: .*a space after"),
        ("stories:\n- title: a\n  functional: [At most 1,000 rows]", ":5: .*comma"),
        ("tasks:\n- title: Fix the crash in #123 on login", ":4: .*`#123 on login`.*quotes"),
        ("tasks:\n- title: é😀 Make it #fff", ":4: .*`#fff`"),
        ("tasks:\n- title: Show the # of rows", ":4: .*comment"),
        ("tasks:\n- title: a\n  description: #12 has it", ":5: .*comment"),
        ("tasks:\n- title: a\n  description: See\n    #12 for more", ":5: .*comment"),
        ("stories:\n- title: a\n  functional:\n  - As in #4", ":6: .*comment"),
        ("tasks:\n- title: &str is enough", ":4: .*anchor"),
        ("tasks:\n- title: !!urgent Fix it", ":4: .*tag"),
        ("test: grep 'a #b' c", ":3: test: .*comment"),
        ("test: '# later'", ":3: test: .*only a comment"),
        ("test:\n  echo testing\n  pytest", r":3: test: .*joins these lines.*\|"),
        ("test: echo testing\n  .venv/bin/pytest", ":3: test: .*joins these lines"),
        ("checks:\n  all: >\n    npm test\n    npm run lint", ":4: checks.all: .*joins"),
        ("setup:\n  npm install\n  npm run build", ":3: setup: .*joins"),
        ("format: true", ":3: format: .*takes a command"),
        ("checks: {lint: true}", ":3: checks.lint: .*takes a command"),
        ("tasks:\n- title: Escape the # sign", ":4: .*`# sign`"),
        ("tasks:\n- title: Fix it (issue  # 12)", ":4: .*`# 12"),
        ("tasks:\n- title: Fix issue # 12", ":4: .*`# 12`"),
        ("x-a: &a See #12\ntasks: [{title: a, description: *a}]", ":3: x-a: .*`#12`"),
        (
            "x-a: &a\n- See #12\nx-b: &b {functional: *a}\nstories: [{<<: *b, title: a}]",
            ":4: .*#12",
        ),
        ("model: my-1\nmodels: {My.1: {input: 9, output: 9}}", ":4: .*Did you mean `my-1`"),
        ("protected: \u201clive\u201d", ":3: .*quotes"),
        ("protected: live\u200b", ":3: .*invisible"),
        ("protected: $DEPLOY_BRANCH", ":3: .*variable"),
        ("protected:\n  -live\n  -demo", ":3: .*no branch"),
        ("guarded: ${ROOT}/deploy", ":3: .*variable"),
        ("guarded: [*.tf]", ":3: .*quote"),
        ("guarded: **/deploy", ":3: .*quote"),
        ("reveiw:", ":3: reveiw: .*Did you mean `review`"),
        ("limits:\n  budget: ~", ":4: limits.budget: no such field"),
        ("autonomy:\n  merge:", ":4: .*not one of"),
        ("checks:\n  lint:", ":4: checks.lint: .*no command"),
        ("require_test:", ":3: require_test: .*true or false"),
        ("github:", ":3: github.repo: .*required"),
        ("github: {repo: a/b, label: 'bug, agent'}", ":3: .*one label"),
        ("protected:\n- live\n- ^env/.*$", r":5: protected\[1\]: .*regular expression"),
        ("protected: live|demo", "regular expression"),
        ("protected: env-.*", "regular expression"),
        ("protected: ['*', '!night']", "exceptions"),
        ("protected: /live", "no branch"),
        ("protected: true", "branches"),
        (r"guarded: .*\.tf", "backslash"),
        (r"guarded: deploy\prod", "backslash"),
        ("guarded: ^deploy/", "regular expression"),
        ("guarded: (deploy|infra)/**", "regular expression"),
        ("guarded: [deploy, '!deploy/README.md']", "exceptions"),
        ("guarded: /deploy", "inside the repository"),
        ("guarded: ~/shop/deploy", "inside the repository"),
        ("guarded: '[deploy, infra]'", "brackets"),
        ("guarded: a{1..999}", "more than"),
        ("setup_inputs: [/package.json]", "inside the repository"),
        ("copy: .env*", "no patterns"),
        ("copy: ~/.npmrc", "inside the repository"),
        ("copy: .env .npmrc", r":3: copy\[0\]: .*several paths"),
        ("modules:\n- {name: a, paths: src/api src/web}", ":4: .*several paths"),
        ("modules:\n- {name: a, paths: [src, '!src/old']}", ":4: .*exceptions"),
        ("known_failures: ['*', '!core::*']", "exceptions"),
        ("sandbox: {read: [/opt/*]}", "no patterns"),
        ("sandbox: {env: [TOKEN=hunter2]}", "^(?!.*hunter2).*only the name"),
        ("sandbox: {env: {TOKEN: hunter2}}", "^(?!.*hunter2).*must be a list"),
        ("sandbox: {env: [AWS_*]}", "name of a variable"),
        ("sandbox: {env: A ANTHROPIC_API_KEY}", "never shown"),
        ("decisions: [{file: .env}, {file: .env, modules: app}]", "twice"),
        *(
            (f"permissions:\n  deny:\n  - Terminal(a)\n  - {rule}", rf":6: .*deny\[1\]: .*{cause}")
            for rule, cause in [
                ("Terminal(curl, wget)", "comma"),
                ("Terminal(curl,wget)", "comma"),
                ("Terminal(rm -rf, git push)", "comma"),
                ("Terminal(pip install,npm install)", "comma"),
                ("GitCommit(*.env)", "`guarded`"),
                ("Terminal(curl | sh)", "one command"),
                ("Terminal(cd a && rm)", "one command"),
                ("Terminal(echo > a)", "one command"),
                ("Terminal(A=1 make)", "one command"),
                ("Terminal(rm $HOME)", "one command"),
                ("Terminal(rm:*)", r"drop the `:\*`"),
                ("Terminal(rm:)", "drop the `:`"),
                ("Terminal(curl ...)", r"drop the `\.\.\.`"),
                ('Terminal("pip install")', "name of a program"),
                ("Terminal(^curl)", "name of a program"),
                ("Terminal(--force)", "name of a program"),
                ("GitMerge(live|demo)", "regular expression"),
                ("GitMerge(!night)", "exceptions"),
                ("GitPush(--force)", "no branch"),
            ]
        ),
    ],
)
def test_it_is_refused_with_its_line_and_the_cause(read, typed, complaint):
    with pytest.raises(BadInput, match=complaint):
        read(typed)


def test_aliases_are_limited_by_the_text_that_they_stand_for(read):
    def backlog(size):
        tasks = "".join(f"- {{title: t{n}, description: *d}}\n" for n in range(3000))
        return f"x-d: &d {'a' * size}\ntasks:\n{tasks}"

    assert len(read(backlog(2_000)).tasks) == 3000
    with pytest.raises(BadInput, match=r":\d+: aliases stand for more than 10 MB"):
        read(backlog(90_000))


def verdict(request, effect, rule):
    grants = Grants(Role.MAINTAINER, Verdict.AUTO_APPROVE, (Rule.parse(effect, rule),))
    return decide(request, grants).verdict


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("Terminal(Curl)", "curl x"),
        ("Terminal(cut -d, -f1)", "cut -d, -f1 a"),
        ("Terminal(ruff --select E,F)", "ruff --select E,F ."),
        ("Terminal(echo 'a, b | c')", 'echo "a, b | c"'),
        ("Terminal(kubectl delete pods,jobs)", "kubectl delete pods,jobs --all"),
        ("Terminal(git diff main...)", "git diff main..."),
        ("Terminal(scp .env backup:)", "scp .env backup:"),
        ("Terminal(go test ./...)", "go test ./..."),
        ("Terminal(npm run test:e2e)", "npm run test:e2e"),
        ("Terminal(./bin/g++)", "g++ a.cc"),
    ],
)
def test_a_rule_denies_the_command_that_it_names(rule, command):
    assert verdict(Request(ActionType.TERMINAL, command), Effect.DENY, rule) is Verdict.DENY


@pytest.mark.parametrize("pattern", ["Live", "origin/live", "**/live", "li.*"])
def test_a_rule_denies_the_branch_that_it_names(pattern):
    request = Request(ActionType.GIT_MERGE, branch="live")
    assert verdict(request, Effect.DENY, f"GitMerge({pattern})") is Verdict.DENY


@pytest.mark.parametrize(
    ("entry", "branch", "protected"),
    [
        ("hotfix", "hotfix/a", True),
        ("origin/live", "origin/live", True),
        ("a,b", "a,b", True),
        ("live", "live-2", False),
        ("live", "dev/overnight", False),
    ],
)
def test_an_entry_protects_the_branches_that_it_can_mean(read, entry, branch, protected):
    assert is_protected(branch, read(f"protected: ['{entry}']").protected) is protected


@pytest.mark.parametrize(
    ("pattern", "failure", "known"),
    [
        ("tests/test_net.py::test_a", "tests.test_net::test_a", True),
        ("tests/test_net.py::TestA::test_a", "tests.test_net.TestA::test_a", True),
        ("tests/test_net.py", "tests.test_net.TestA::test_a", True),
        ("tests/test_net.py", "tests.test_network::test_a", False),
        ("tests.test_net::test_a[*]", "tests.test_net::test_a[ipv6]", True),
        ("tests.test_{net,dns}::*", "tests.test_dns::test_a", True),
    ],
)
def test_a_known_failure_may_be_named_as_the_runner_names_it(pattern, failure, known):
    assert is_known(Recipe("", known_failures=(pattern,)), failure) is known


def test_the_line_to_paste_tolerates_any_failure_that_it_was_made_for(read):
    failures = ["!== compares", "a::b, c::d", "- x # y"]
    spec = read(line_to_paste(Recipe(""), failures))
    recipe = Recipe("", known_failures=tuple(spec.known_failures))
    assert all(is_known(recipe, failure) for failure in failures)


def test_a_checked_file_is_the_same_when_it_is_checked_again(read):
    spec = read("protected: origin/a b/\ncopy: ./.env\npermissions: {ask: 'PrOpen(a,b)'}\nreview:")
    assert ProjectSpec.model_validate(spec.model_dump(by_alias=True)) == spec
