"""Jest, Vitest, Mocha and `node --test`, under the commands that `init` writes."""

import json

import pytest

from tests.support.bare import finding
from tests.support.servers import require

SCRIPTS = {
    "jest": "jest",
    "vitest": "vitest --globals",
    "mocha": "mocha '*.test.js'",
    "node": "node --test",
}
HEAD = "const assert = require('assert'), calc = require('./calc');\n"
FROM_NODE = "const { describe, it } = require('node:test');\n"
CALC = {"calc.js": "exports.add = (a, b) => a + b;\n"}
SECOND_TRY = "assert.ok(++tries > 1)"
RETRIED = {
    "jest": f"jest.retryTimes(2); it('retried', () => {{ {SECOND_TRY} }});",
    "vitest": f"it('retried', {{ retry: 2 }}, () => {{ {SECOND_TRY} }});",
    "mocha": f"it('retried', function () {{ this.retries(2); {SECOND_TRY} }});",
    "node": "",
}


def package(name="shop", **scripts):
    return json.dumps({"name": name, "version": "1.0.0", "scripts": scripts})


def works(runner, total=3):
    body = f"it('works', () => {{ assert.equal(calc.add(1, {total - 1}), {total}) }});\n"
    return HEAD + FROM_NODE * (runner == "node") + body


@pytest.fixture(params=SCRIPTS)
def runner(request):
    require(request.param, "make, and run: make installers")
    return request.param


def test_each_outcome_is_read_with_its_file_and_suites(bare, runner):
    more = f"""let tries = 0;
    describe('sums', () => {{
      it('prints in colour', () => {{ console.log('\\x1b[31mred\\x1b[0m \\0') }});
      it('twice', () => {{}});
      it('twice', () => {{ assert.equal(1, 2) }});
      it.skip('skipped', () => {{}});
      {RETRIED[runner]}
    }});"""
    files = {"package.json": package(test=SCRIPTS[runner]), "a.test.js": works(runner) + more}
    run = bare.suite(bare.start(CALC | files).test)
    retried = ["a.test.js::sums > retried"] if RETRIED[runner] else []
    assert run.tests == {
        "a.test.js::works": "passed",
        "a.test.js::sums > prints in colour": "passed",
        "a.test.js::sums > twice": "failed",
        "a.test.js::sums > twice (#2)": "passed",
        "a.test.js::sums > skipped": "skipped",
    } | dict.fromkeys(retried, "passed"), run.output
    assert (run.flaky, list(run.files)) == (retried, ["a.test.js"])
    assert run.causes == {"a.test.js::sums > twice": "assertion"}
    assert "twice" in run.output


def test_tests_of_one_title_in_several_files_are_told_apart(bare, runner):
    files = {"a.test.js": works(runner), "b.test.js": works(runner, 4)}
    guess = bare.start(CALC | files | {"package.json": package(test=SCRIPTS[runner])})
    refusal = bare.edit({"b.test.js": None, "c.test.js": works(runner, 5)}).prove(guess.test)
    assert "run:\n- b.test.js::works: gone\nRestore" in refusal.message

    new = "it('halves', () => { calc.half(2); assert.equal(calc.add(1, 2), 3) });\n"
    half = "exports.half = (a) => a / 2;\n"
    bare.edit({"0.test.js": works(runner, 6) + new, "calc.js": CALC["calc.js"] + half})
    proof = bare.prove(guess.test, require_test=True, mutants=7)
    assert (proof.caution, sorted(proof.added)) == ("", ["0.test.js::halves", "0.test.js::works"])
    assert finding(proof, "mutants").items == [
        "calc.js:2: exports.half = (a) => a / 2; → exports.half = (a) => a * 2;"
    ]
    some = bare.prover(guess.test).runs.run(
        guess.test, proof.tree, bare.base, env={"DEVORCH_TEST_FILES": "b.test.js"}
    )
    assert list(some.tests) == ["b.test.js::works"]


def test_a_file_that_only_moves_loses_nothing(bare):
    require("node", "nodejs")
    files = {"a.test.js": works("node"), "package.json": package(test="node --test")}
    guess = bare.start(CALC | files)
    proof = bare.edit({"a.test.js": None, "b.test.js": works("node")}).prove(guess.test)
    assert (proof.caution, finding(proof, "lost_tests").summary) == ("", "none lost, 0 added")


WRAPPER = "process.exit(require('child_process').spawnSync('vitest', ['--globals', 'web'], {stdio: 'inherit'}).status)"  # noqa: E501


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn"])
def test_a_runner_is_found_in_a_chain_behind_a_wrapper_and_under_its_own_options(bare, tool):
    for program in (tool, "jest", "vitest"):
        require(program, "make, and run: make installers")
    scripts = {
        "test": f"{tool} run test:api && {tool} run test:web",
        "test:api": "NODE_OPTIONS=--no-warnings jest api",
        "test:web": "node wrapper.js",
    }
    lock = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}.get(tool, "other")
    tests = {"api.test.js": works("jest"), "web.test.js": works("vitest")}
    files = {"package.json": package(**scripts), "wrapper.js": WRAPPER, lock: ""}
    guess = bare.start(CALC | tests | files)
    assert guess.kind == tool
    run = bare.suite(guess.test)
    assert run.tests == {"api.test.js::works": "passed", "web.test.js::works": "passed"}, run.output


@pytest.mark.parametrize("tool", ["npm", "pnpm", "yarn"])
def test_each_package_of_a_workspace_reports_with_its_own_runner(bare, tool):
    for program in (tool, "jest", "mocha"):
        require(program, "make, and run: make installers")
    files = {"package.json": json.dumps({"private": True, "workspaces": ["lib/*"]})}
    files |= {
        "pnpm": {"pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages: [lib/*]"},
        "yarn": {"yarn.lock": ""},
    }.get(tool, {})
    for name in ("jest", "mocha", "node"):
        files[f"lib/{name}/package.json"] = package(f"with-{name}", test=SCRIPTS[name])
        files |= {f"lib/{name}/a.test.js": works(name), f"lib/{name}/calc.js": CALC["calc.js"]}
    guess = bare.start(files | {"lib/docs/package.json": package("docs")})
    run = bare.suite(guess.test.replace("results ", "results --coverage "))
    assert sorted(run.files) == [f"lib/{n}/a.test.js" for n in ("jest", "mocha", "node")], (
        run.output
    )
    assert (run.green, run.coverage.missed) == (True, {"lib/jest/calc.js": []})


def test_a_runner_that_a_test_starts_is_no_part_of_the_suite(bare):
    require("mocha", "make, and run: make installers")
    start = "require('child_process').spawnSync('mocha', ['sample.js'])"
    files = {
        "package.json": package(test=SCRIPTS["mocha"]),
        "a.test.js": f"{HEAD}it('runs', () => {{ assert.equal({start}.status, 1) }}).timeout(0)",
        "sample.js": "it('fails', () => { throw new Error() })",
    }
    assert bare.suite(bare.start(CALC | files).test).tests == {"a.test.js::runs": "passed"}


def test_a_program_may_start_node_with_an_environment_of_its_own(bare):
    require("node", "nodejs")
    start = "require('child_process').execSync('node -p 1', { env: { PATH: process.env.PATH } })"
    bare.start({"a.js": start})
    assert bare.suite("devorch-results node a.js").green


def test_a_report_that_the_script_asks_for_is_still_written(bare):
    require("vitest", "make, and run: make installers")
    script = "vitest run --globals --reporter=junit --outputFile=own.xml && grep testcase own.xml"
    files = {"a.test.js": works("vitest"), "package.json": package(test=script)}
    run = bare.suite(bare.start(CALC | files).test)
    assert (run.green, run.tests) == (True, {"a.test.js::works": "passed"}), run.output


def test_mocha_reports_in_parallel_and_beside_a_reporter_of_its_own(bare):
    require("mocha", "make, and run: make installers")
    script = f"{SCRIPTS['mocha']} --parallel --jobs 2 --reporter dot --exit --no-warnings"
    files = {"a.test.js": works("mocha"), "b.test.js": works("mocha")}
    run = bare.suite(bare.start(CALC | files | {"package.json": package(test=script)}).test)
    assert run.tests == {"a.test.js::works": "passed", "b.test.js::works": "passed"}, run.output


def test_a_file_that_cannot_be_loaded_is_named_with_what_it_lacks(bare):
    require("jest", "make, and run: make installers")
    files = {"package.json": package(test="jest"), "a.test.js": "require('left-pad')"}
    run = bare.suite(bare.start(files).test)
    assert (run.lacking, run.gap) == ({"a.test.js": "left-pad"}, "a test file could not be loaded")


NODE_JUNIT = 'node --test --test-reporter=junit --test-reporter-destination="$DEVORCH_JUNIT"'


def test_junit_that_names_no_file_and_has_colour_in_it_is_still_understood(bare):
    require("node", "nodejs")
    colour = "describe('sums', () => { it('\\x1b[31mred', (t) => t.diagnostic('\\x1b[0m')) });"
    bare.start(CALC | {"a.test.js": works("node") + colour, "b.test.js": works("node", 4)})
    bare.edit({"b.test.js": None, "c.test.js": works("node", 5)})
    assert "b.test.js" in bare.prove(NODE_JUNIT).message
    bare.edit(
        {
            "0.test.js": works("node").replace("add(", "sum("),
            "calc.js": "exports.sum = " + CALC["calc.js"],
        }
    )
    proof = bare.prove(NODE_JUNIT, require_test=True)
    assert (proof.caution, proof.counts) == ("", {"passed": 4})


def test_a_script_that_the_report_leaves_out_is_compared_from_its_files(bare):
    require("node", "nodejs")
    bare.start(CALC | {"web.test.js": works("node"), "api.test.js": works("node") + "//\n"})
    test = f"node --test api.test.js && {NODE_JUNIT} web.test.js"
    refusal = bare.edit({"api.test.js": HEAD}).prove(test)
    assert "api.test.js::works: gone from its file" in refusal.message
