"""Adding the options that make a test command write a report to $DEVORCH_COVERAGE."""

import re
from collections.abc import Collection


def with_pytest_cov(test: str, configuration: str) -> str:
    is_on = bool(re.search(r"--cov(?![\w-])", configuration))
    options = ["--cov"] * (not is_on) + ['--cov-report=xml:"$DEVORCH_COVERAGE"']
    options.append(_no_threshold("--cov-fail-under=0", is_on))
    return test.replace(" --junitxml", f" {' '.join(options)} --junitxml")


def with_node_coverage(test: str, script: str, packages: Collection[str]) -> str:
    """Add coverage options to the command `test`. `script` is the test script in package.json."""
    last = script.rpartition("&&")[2]
    if re.search(r"--coverage[.A-Z]", last):  # a second value for one of these is an error
        return test
    is_on = "--coverage" in last.split()
    if re.search(r"\bvitest\b", last):
        if not any(name.startswith("@vitest/coverage-") for name in packages):
            return test
        report = '--coverage.reporter=lcovonly --coverage.reportsDirectory="$DEVORCH_COVERAGE"'
        threshold = _no_threshold("--coverage.thresholds=0", is_on)
        return f"{test}{' --coverage.enabled' * (not is_on)} {report} {threshold}"
    if re.search(r"\bjest\b", last) and "jest" in packages:
        report = '--coverageReporters=lcovonly --coverageDirectory="$DEVORCH_COVERAGE"'
        threshold = _no_threshold("'--coverageThreshold={}'", is_on)
        return f"{test}{' --coverage' * (not is_on)} {report} {threshold}"
    return _with_c8(test, script) if "c8" in packages else test


def _with_c8(test: str, script: str) -> str:
    is_on = bool(re.search(r"\bc8\b", f"{script} {test}"))
    report = '--reporter=lcovonly --reports-dir="$DEVORCH_COVERAGE"'
    options = f"{report} {_no_threshold('--check-coverage=false', is_on)}"
    if is_on:  # c8's options can be added only where the script is inlined
        return re.sub(r"\bc8\b[^&]*?(?= node\b)", lambda call: f"{call[0]} {options}", test)
    return re.sub(
        r"\b(?:node(?= [^&]*--test)|p?npm test\b)", lambda c: f"c8 {options} {c[0]}", test
    )


def _no_threshold(option: str, is_on: bool) -> str:
    """Return `option`, which disables coverage thresholds, as text for a shell command.

    If the repository already measures coverage (`is_on`), the text expands to `option` only when
    part of the suite runs.
    """
    return f"${{DEVORCH_TEST_FILES:+{option}}}" if is_on else option
