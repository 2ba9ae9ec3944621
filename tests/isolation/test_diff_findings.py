"""Secrets, silencing and covered lines, on a prover with no service around it."""

from pathlib import Path

import pytest

from agents.keys import keys_in
from agents.masking import Masker
from agents.proof.reports.coverage import read_coverage
from agents.recipe import COVERAGE_REPORT
from gitops import lfs
from tests.support.bare import finding
from tests.support.servers import require

pytestmark = pytest.mark.quick

# Put together here, so that this file holds no key.
TOKEN, FIXTURE = "ghp_" + "a1B2" * 9, "ghp_" + "c3D4" * 9
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
PEM = f"{BEGIN}\n{'MIIE' * 16}\n{'abcd' * 16}\n{END}\n"
COBERTURA = """<coverage>{}<packages><package><classes><class filename="{}"><lines>
<line number="1" hits="2"/><line number="2" hits="0"/></lines></class></classes>
</package></packages></coverage>"""


def write(bare, files):
    for path, text in files.items():
        (bare.worktree.path / path).write_text(text)


@pytest.mark.parametrize(
    ("text", "is_key"),
    [
        (PEM, True),
        (PEM.replace("\n", "\\n"), True),
        ("sk-ant-api03-" + "a1B-" * 24, True),
        ("id = AKIA" + "Q2W3" * 4, True),
        ("xoxb-1234567890-1234567890-" + "a1B2" * 6, True),
        ("AKIAIOSFODNN7EXAMPLE", False),
        ("ghp_" + "x" * 36, False),
        (f"if line == '{BEGIN}': skip_to('{END}')", False),
        ("sha512-zzAKIA" + "Q2W3" * 4 + "==", False),
        ("password = 'hunter2-and-more'; sha = '" + "9f3c" * 16 + "'", False),
    ],
    ids=range(10),
)
def test_only_a_well_known_form_is_a_key(text, is_key):
    assert bool(list(keys_in(text))) == is_key


def test_a_new_secret_is_refused_wherever_it_is_and_is_not_repeated(bare):
    bare.repo.commit({"fixture": FIXTURE, "old.pem": PEM})
    bare.check_out().change("mv old.pem moved.pem; cp fixture copy")
    prover = bare.prover("true")
    prover.mask = Masker(["s3cret-välue"])
    assert prover.prove(bare.worktree.snapshot(), bare.base).findings

    other = PEM.replace("abcd", "efgh")
    write(bare, {"a.py": "\ns3cret-välue", "b.bin": f"\0{TOKEN}\0", f"{TOKEN}.txt": "", "k": other})
    refusal = prover.prove(bare.worktree.snapshot(), bare.base)
    assert refusal.code == "secrets"
    assert refusal.message.splitlines()[1:-1] == [
        "- a.py:2: a value that devorch masks",
        "- b.bin:1: a GitHub token",
        "- [masked secret].txt: its name contains a GitHub token",
        "- k:1: a private key",
    ]


def test_added_directives_and_changed_settings_are_listed(bare):
    manifest = "[project]\nversion = '{}'\n[tool.ruff]\nignore = [{}]\n[tool.mypy]\nstrict = true\n"
    bare.repo.commit({"old.py": "x  # noqa\n", "pyproject.toml": manifest.format(1, "")})
    bare.check_out().change("mv old.py moved.py")
    write(bare, {"pyproject.toml": manifest.format(2, ""), "notes.md": "Avoid # noqa"})
    assert "silencing" not in [found.name for found in bare.prove("true").findings]

    files = {
        'a "é".py': "++ b/x\nx  # noqa: F401\ny  # type: ignore[misc]\nz  # pragma: no cover\n",
        "b c.ts": "// @ts-ignore\n/* eslint-disable-next-line */\nconst noqa = 1\n",
        "c.go": "x() //nolint:errcheck\n",
        "d.rs": "#[allow(dead_code)]\n",
        "package.json": '{"scripts": {"lint": "true", "build": "make"}}',
        "pyproject.toml": manifest.format(1, "'F'"),
        "ruff.toml": "",
    }
    write(bare, files)
    found = finding(bare.prove("true"), "silencing")
    assert found.verdict == "note"
    assert found.items == [
        "package.json: scripts.lint changed",
        "pyproject.toml: tool.ruff changed",
        "ruff.toml: new",
        'a "é".py:2: # noqa',
        'a "é".py:3: # type: ignore',
        'a "é".py:4: # pragma: no cover',
        "b c.ts:1: // @ts-ignore",
        "b c.ts:2: * eslint-disable-next-line",
        "c.go:1: //nolint",
        "d.rs:1: #[allow(dead_code",
    ]


def test_changed_lines_that_no_test_ran_are_listed(bare):
    bare.repo.commit({"a.py": "old\n"})
    bare.check_out().change("seq 5 >> a.py; echo new > b.py; echo words > c.md")
    lcov = r"printf 'SF:a.py\nDA:1,0\nDA:2,0\nDA:3,0\nDA:4,1\nDA:6,0\nend_of_record\n'"
    proof = bare.prove(f"{lcov} > $DEVORCH_COVERAGE")
    assert finding(proof, "coverage").items == ["a.py: 2-3, 6", "b.py: not in the report"]
    assert proof.uncovered == {"a.py": [2, 3, 6]}
    assert "was not written" in finding(bare.prove(": $DEVORCH_COVERAGE"), "coverage").summary


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (COBERTURA.format("<sources><source>/repo/src</source></sources>", "a.py"), ""),
        (COBERTURA.format("<sources><source>src</source></sources>", "a.py"), ""),
        (COBERTURA.format("", "src/a.py"), ""),
        ("TN:\nSF:/repo/src/a.py\nDA:1,1\nDA:2,0\nend_of_record\n", ""),
        (COBERTURA.format("", "elsewhere.py"), "names no file"),
        (COBERTURA.format("", "a.py").replace("number", "n"), "not readable"),
        ("", "names no file"),
        ("<coverage", "not readable"),
        ("SF:a.py\nDA:one,0\n", "not readable"),
    ],
    ids=range(9),
)
def test_a_report_is_read_or_its_problem_is_named(tmp_path, text, problem):
    (tmp_path / COVERAGE_REPORT).write_text(text)
    report = read_coverage(tmp_path, Path("/repo"), ["a.py", "src/a.py"])
    assert problem in report.problem
    assert report.missed == ({} if problem else {"src/a.py": [2]})


def test_a_report_that_links_to_another_place_is_not_read(tmp_path):
    (reports := tmp_path / "reports").mkdir()
    (tmp_path / "other").write_text("SF:a.py\nDA:1,0\nend_of_record\n")
    (reports / COVERAGE_REPORT).symlink_to(tmp_path / "other")
    assert "link" in read_coverage(reports, tmp_path, ["a.py"]).problem


def test_a_key_in_an_lfs_file_is_refused(bare):
    require("git-lfs", "git-lfs")
    bare.repo.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    lfs.fetch(bare.workspace, bare.check_out().base)
    write(bare, {"a.bin": TOKEN})
    assert TOKEN not in bare.workspace.git("show", f"{bare.worktree.snapshot()}:a.bin").text
    assert "a.bin:1: a GitHub token" in bare.prove("true").message


def test_a_changed_definition_of_any_ci_service_is_named(bare):
    paths = [".buildkite/pipeline.yml", ".forgejo/workflows/ci.yml", ".gitea/workflows/ci.yml"]
    bare.change("; ".join(f"mkdir -p $(dirname {path}); echo > {path}" for path in paths))
    assert finding(bare.prove("true"), "configuration").items == paths
