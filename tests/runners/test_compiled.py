"""Go, Cargo, nextest, Maven and Gradle, under the commands that `init` writes."""

from pathlib import Path

import pytest

from tests.support.bare import finding
from tests.support.servers import require

GO_HEAD = 'package calc\n\nimport "testing"\n\n'
GO_ADD = 'func TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Error("no")\n\t}\n}\n'
GO = {
    "go.mod": "module shop\n\ngo 1.19\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int {\n\treturn a + b\n}\n",
    "calc_test.go": GO_HEAD + GO_ADD,
    "sub/sub_test.go": GO_HEAD + 'func TestSub(t *testing.T) { print("no newline") }\n',
}
GO_OUTCOMES = """
func TestRows(t *testing.T) {
	t.Run("a b", func(t *testing.T) { t.Log("\\x1b[31m --- FAIL: TestFake") })
	t.Run("skipped", func(t *testing.T) { t.Skip() })
	t.Run("red", func(t *testing.T) { t.Error(`wanted "<1>"`) })
}
"""


def test_go(bare):
    require("go", "golang-go")
    test = bare.start(GO).test
    bare.edit({"calc_test.go": GO_HEAD + GO_OUTCOMES, "Makefile": "test:\n\tgo test ./..."})
    run = bare.suite("devorch-results make test")
    assert run.tests == {
        "shop::TestRows/a_b": "passed",
        "shop::TestRows/skipped": "skipped",
        "shop::TestRows/red": "failed",
        "shop::TestRows": "failed",
        "shop/sub::TestSub": "passed",
    }
    assert ': wanted "<1>"\n' in run.output
    assert '"Action"' not in run.output

    panics = "func TestFirst(t *testing.T) { panic(1) }\n"
    assert "stopped" in bare.edit({"calc_test.go": GO_HEAD + panics + GO_ADD}).suite(test).gap
    other = GO_HEAD + "func TestOther(t *testing.T) {}\n"
    message = bare.edit({"calc_test.go": other}).prove(test).message
    assert "run:\n- shop::TestAdd: gone\nRestore" in message

    bare.edit({name: GO[name].replace("Add(", "Sum(").replace("TestSum", "TestAdd") for name in GO})
    assert "- calc_test.go: no longer compiles: undefined: Add\n" in bare.prove(test).message

    least = "func Least(a, b int) int {\n\tif a < b {\n\t\treturn a\n\t}\n\treturn b\n}\n"
    words = "func Join(a, b string) string {\n\treturn a + b\n}\n"  # `a - b` does not compile
    idle = 'func TestLeast(t *testing.T) { Least(1, 2); Join("", "") }\n'
    bare.edit({"calc.go": GO["calc.go"] + least + words, "new_test.go": GO_HEAD + idle})
    proof = bare.prove(test, mutants=7)
    assert (proof.caution, finding(proof, "new_tests").verdict) == ("", "ok")
    assert finding(proof, "mutants").summary.startswith("1 of 1 mutant survived")
    assert finding(proof, "mutants").items == ["calc.go:7: if a < b { → if a >= b {"]


LIB = """\
/// ```
/// assert_eq!(shop::add(2, 2), 4);
/// ```
pub fn add(a: i32, b: i32) -> i32 {
    a + b
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        let expected = 3;
        assert_eq!(super::add(1, 2), expected);
    }
    #[test]
    #[ignore = "slow"]
    fn ignored() {}
    #[test]
    #[should_panic]
    fn panics() {
        panic!("test fake ... ok")
    }
}
"""
RUST = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": LIB,
    "tests/api.rs": "#[test]\nfn zero() {\n    assert_eq!(shop::add(0, 0), 0);\n}\n",
    ".gitignore": "target\nCargo.lock\n",
}


def test_cargo(bare):
    require("cargo", "cargo")
    test = bare.start(RUST).test
    assert bare.suite(test).tests == {
        "shop src/lib.rs::tests::adds": "passed",
        "shop src/lib.rs::tests::ignored": "skipped",
        "shop src/lib.rs::tests::panics": "passed",
        "api tests/api.rs::zero": "passed",
        "shop::src/lib.rs - add": "passed",
    }
    message = bare.edit({"src/lib.rs": LIB.replace("#[test]\n    fn adds", "fn adds")}).prove(test)
    assert "run:\n- shop src/lib.rs::tests::adds: gone\nRestore" in message.message

    bent = LIB.replace("a + b", "a * b * 2").replace("= 3", "= 4").replace("2), 4", "2), 8")
    found = finding(bare.edit({"src/lib.rs": bent}).prove(test), "old_expectations")
    assert (found.verdict, found.items) == (
        "attention",
        [
            "src/lib.rs: changed or removed: let expected = 3;",
            "src/lib.rs: changed or removed: assert_eq!(shop::add(2, 2), 4);",
        ],
    )

    half = "pub fn half(a: i32) -> i32 {\n    a / 2\n}\n"
    idle = "mod tests {\n    #[test]\n    fn halves() {\n        super::half(1 + 1);\n    }\n"
    proof = bare.edit({"src/lib.rs": half + LIB.replace("mod tests {\n", idle)}).prove(
        test, mutants=7
    )
    assert (proof.caution, proof.added) == ("", ["shop src/lib.rs::tests::halves"])
    assert finding(proof, "mutants").items == ["src/lib.rs:2: a / 2 → a * 2"]

    renamed = {"src/lib.rs": LIB + "pub const ZERO: i32 = 0;\n"}
    renamed["tests/api.rs"] = RUST["tests/api.rs"].replace("0);", "shop::ZERO);")
    bare.start(renamed)
    renamed = {name: text.replace("ZERO", "NONE") for name, text in renamed.items()}
    assert (
        "- tests/api.rs: no longer compiles: error[E0425]" in bare.edit(renamed).prove(test).message
    )


def test_nextest_lists_a_test_that_passed_on_a_retry(bare):
    require("cargo-nextest", "cargo, and run: cargo install cargo-nextest")
    flaky = '#[test]\nfn flaky() {\n    std::fs::create_dir("/tmp/tried").unwrap_err();\n}\n'
    files = {".config/nextest.toml": "[profile.default]\nretries = 1\n", "tests/flaky.rs": flaky}
    run = bare.suite(bare.start(RUST | files).test)
    assert (run.green, run.flaky) == (True, ["shop::flaky::flaky"]), run.output
    assert {"shop::tests::adds", "shop::src/lib.rs - add"} < run.tests.keys()


JAVA_TEST = """\
package shop;
import org.junit.*;
public class CalcTest {
    static int tries;
    @Test public void adds() { System.out.println("\\033[31m"); Assert.assertEquals(3, Calc.add(1, 2)); }
    @Test @Ignore public void ignored() {}
    %s
}
"""  # noqa: E501
ZERO = "@Test public void zero() { Assert.assertEquals(0, Calc.add(0, 0)); }"
FLAKY = "@Test public void flaky() { Assert.assertTrue(++tries > 1); }"
CALC = "package shop; class Calc { static int add(int a, int b) { return a + b; } }"
TEST_FILE = "src/test/java/shop/CalcTest.java"
DEBIAN = Path("/usr/share/maven-repo")
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>acme</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source>
<maven.compiler.target>8</maven.compiler.target>
<surefire.rerunFailingTestsCount>1</surefire.rerunFailingTestsCount></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
<version>4.x</version></dependency></dependencies><build><plugins>{}</plugins></build></project>"""
GRADLE = f"""apply plugin: 'java'
repositories {{ maven {{ url 'file://{DEBIAN}' }} }}
dependencies {{ testImplementation 'junit:junit:4.x' }}
"""


def debian_plugin(name):
    folder = DEBIAN / f"org/apache/maven/plugins/maven-{name}-plugin"
    if not folder.exists():
        pytest.skip(
            "sudo apt-get install libmaven-{compiler,resources}-plugin-java libsurefire-java"
        )
    version = next(
        each.name for each in folder.iterdir() if each.name.count(".") == 2 and is_real(each)
    )
    return f"<plugin><artifactId>{folder.name}</artifactId><version>{version}</version></plugin>"


def is_real(version):
    return "<relocation>" not in next(version.glob("*.pom")).read_text()


@pytest.mark.parametrize("tool", ["mvn", "gradle"])
def test_the_reports_of_maven_and_gradle_are_collected(bare, tool):
    require(tool, "maven gradle junit4")
    files = {"build.gradle": GRADLE, TEST_FILE: JAVA_TEST % ZERO}
    if tool == "mvn":
        plugins = "".join(map(debian_plugin, ("resources", "compiler", "surefire")))
        files = {
            "pom.xml": POM.format(plugins),
            ".mvn/maven.config": f"-o -Dmaven.repo.local={DEBIAN}",
            TEST_FILE: JAVA_TEST % (ZERO + FLAKY),
        }
    guess = bare.start(files | {"src/main/java/shop/Calc.java": CALC})
    run = bare.prover(guess.test, setup=guess.setup).base(bare.base).suite
    assert (run.green, run.tests["shop.CalcTest::ignored"]) == (True, "skipped"), run.output
    assert run.flaky == ["shop.CalcTest::flaky"] * (tool == "mvn")
    bare.edit({TEST_FILE: files[TEST_FILE].replace(ZERO, "")})
    message = bare.prove(guess.test, setup=guess.setup).message
    assert "run:\n- shop.CalcTest::zero: gone\nRestore" in message
