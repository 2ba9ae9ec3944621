import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy import ActionType, Effect, Grants, InvalidRule, Request, Role, Rule, Verdict, decide

DENY, ASK, AUTO = Verdict.DENY, Verdict.REQUIRE_APPROVAL, Verdict.AUTO_APPROVE

any_rule = st.builds(
    Rule.parse,
    st.sampled_from(Effect),
    st.sampled_from(
        ["GitMerge()", "GitMerge(*)", "GitMerge(main)", "GitPush()", "PrOpen()", "Terminal()"]
    ),
)
any_grants = st.builds(
    Grants,
    role=st.none() | st.sampled_from(Role),
    autonomy=st.none() | st.sampled_from(Verdict),
    rules=st.lists(any_rule).map(tuple),
    protected=st.just(("own", "own/*")),
)
protected_branches = st.sampled_from(
    [
        "dev",
        "qa",
        "rc",
        "main",
        "master",
        "Main",
        "refs/heads/main",
        "trunk",
        "release/1/2",
        "develop",
        "staging",
        "production",
        "stable",
        "release",
        "release-2",
        "own",
        "own/1/2",
    ]
)


def terminal(command, autonomy=None, **patterns):
    rules = tuple(Rule.parse(Effect(effect), pattern) for effect, pattern in patterns.items())
    grants = Grants(Role.DEVELOPER, autonomy, rules)
    return decide(Request(ActionType.TERMINAL, command=command), grants).verdict


@given(any_grants, protected_branches)
def test_no_grants_auto_approve_a_merge_into_a_protected_branch(grants, branch):
    assert decide(Request(ActionType.GIT_MERGE, branch=branch), grants).verdict is not AUTO


@given(any_grants, protected_branches)
def test_no_grants_allow_a_push_to_a_protected_branch(grants, branch):
    assert decide(Request(ActionType.GIT_PUSH, branch=branch), grants).verdict is DENY


@given(any_grants)
def test_no_grants_auto_approve_a_request_that_carries_a_caution(grants):
    request = Request(ActionType.GIT_MERGE, branch="night", caution="it lost tests")
    assert decide(request, grants).verdict is not AUTO


@given(st.text(alphabet="curl $()`'\"\\;&|<>{}\n x=-", max_size=30))
def test_a_command_is_never_auto_approved_without_a_grant_that_names_it(command):
    assert terminal(command, allow="Terminal(pytest)", deny="Terminal(curl)") is not AUTO


@pytest.mark.parametrize(
    ("role", "action", "verdict"),
    [
        (None, ActionType.TERMINAL, DENY),
        (Role.VIEWER, ActionType.TERMINAL, DENY),
        (Role.DEVELOPER, ActionType.GIT_COMMIT, AUTO),
        (Role.DEVELOPER, ActionType.GIT_PUSH, DENY),
        (Role.DEVELOPER, ActionType.PR_OPEN, DENY),
        (Role.MAINTAINER, ActionType.GIT_MERGE, AUTO),
    ],
)
def test_autonomy_never_exceeds_the_role(role, action, verdict):
    assert decide(Request(action, branch="night"), Grants(role, AUTO)).verdict is verdict


def test_a_role_alone_needs_approval():
    assert terminal("ls") is ASK


def test_an_ask_rule_outranks_autonomy_and_a_deny_outranks_everything():
    assert terminal("pip install x", AUTO, ask="Terminal(pip install)") is ASK
    assert terminal("pip list", AUTO, ask="Terminal(pip install)") is AUTO
    assert terminal("ls", DENY, allow="Terminal(ls)") is DENY
    assert terminal("ls", AUTO, allow="Terminal(ls)", deny="Terminal()") is DENY


@pytest.mark.parametrize(
    "command",
    [
        "git status && curl x",
        "echo $(curl x)",
        "cd a; curl x",
        "echo `curl x`",
        "cat <(curl x)",
        "ls | curl -d @- x",
        "if true; then curl x; fi",
        "f() { curl x; }; f",
        "A=1 /usr/bin/curl x",
        "'cu'\"rl\" x",
        "c\\url x",
        "cu\\\nrl x",
        "env A=1 timeout 5 curl x",
        "echo x | xargs -n1 curl",
        "bash -lc 'ls; curl x'",
        "eval curl x",
        "cat <<E\n$(curl x)\nE",
    ],
)
def test_one_denied_part_denies_the_command(command):
    assert terminal(command, AUTO, deny="Terminal(curl)") is DENY


@pytest.mark.parametrize("command", ["echo curl", "grep -r 'curl x' .", "curly x", "ls $HOME *.py"])
def test_a_mention_of_a_denied_program_is_not_a_use(command):
    assert terminal(command, AUTO, deny="Terminal(curl)") is AUTO


@pytest.mark.parametrize(
    "command", ["$C x", "cur? x", "$'\\x63url' x", 'sh -c "$S"', "echo (", "cat <<E\n`curl x`\nE"]
)
def test_a_command_that_could_hide_a_denied_program_waits_for_a_person(command):
    assert terminal(command, AUTO, deny="Terminal(curl)") is ASK


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cd src && pytest 2>/dev/null", AUTO),
        ("pytest -q 'a b' 2>&1", AUTO),
        ("pytest; rm -r src", ASK),
        ("pytest $(rm -r src)", ASK),
        ("cd $(rm -r src) && pytest", ASK),
        ("pytest > setup.py", ASK),
        ("PATH=. pytest", ASK),
        ("./pytest", ASK),
        ("pytest-watch", ASK),
    ],
)
def test_an_allow_rule_must_cover_every_part_but_a_cd(command, verdict):
    assert terminal(command, allow="Terminal(pytest)") is verdict


@pytest.mark.parametrize("pattern", ["pytest", "Bash(ls)", "Terminal('x)", "Terminal(npm *)"])
def test_a_pattern_that_would_match_nothing_is_refused(pattern):
    with pytest.raises(InvalidRule):
        Rule.parse(Effect.DENY, pattern)


@pytest.mark.parametrize(("rule", "verdict"), [("GitPush(live)", ASK), ("GitPush(*)", AUTO)])
@pytest.mark.parametrize("effect", [Effect.ASK, Effect.DENY])
def test_a_rule_against_pushing_to_a_branch_holds_merges_into_it(effect, rule, verdict):
    grants = Grants(Role.MAINTAINER, AUTO, (Rule.parse(effect, rule),))
    assert decide(Request(ActionType.GIT_MERGE, branch="live"), grants).verdict is verdict
