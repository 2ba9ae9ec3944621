"""What a proof costs beside one run of a one-minute suite, with changed tests and mutants."""

import tempfile
import time
from pathlib import Path

from agents.proof.verdict import Proof
from benchmarks.rig import report
from tests.support.bare import Bare, finding
from tests.support.repo import PYTEST, Repo

FILES, SECONDS_EACH = 20, 3
COMMAND = f"{PYTEST} $DEVORCH_TEST_FILES"
TEST = (
    f"import time, shop\ndef test_price():\n    time.sleep({SECONDS_EACH})\n    assert shop.PRICE\n"
)
TASKS = [
    ("A proof, no test changed", "echo 'PRICE = 2' > shop.py", 1.05),
    (
        "A proof, one test file changed",
        r"echo 'PRICE = 3' > shop.py; printf 'def test_new():\n    assert shop.PRICE == 3\n' "
        ">> test_0.py",
        1.3,
    ),
]
RULES = "".join(f"def rule_{n}(a):\n    return a + {n}\n" for n in range(1, 8))
CHECKS = "".join(f"    assert shop.rule_{n}(1) == {n + 1}\n" for n in range(1, 8))


def timed(bare: Bare, **recipe: int) -> tuple[Proof, float]:
    began = time.monotonic()
    proof = bare.prove(COMMAND, **recipe)
    assert isinstance(proof, Proof), proof
    assert not proof.caution, proof.caution
    return proof, time.monotonic() - began


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="devorch-controls-") as scratch:
        repo = Repo(Path(scratch, "shop"))
        repo.commit({"shop.py": "PRICE = 1\n"} | {f"test_{n}.py": TEST for n in range(FILES)})
        bare = Bare(repo, Path(scratch, "home")).check_out()
        suite = bare.prover(COMMAND).base(bare.base).suite
        assert suite.green, suite.output
        baseline = f"one suite run: {suite.seconds:.1f} s"
        for work, change, target in TASKS:
            bare.check_out().change(change)
            _, seconds = timed(bare)
            report(work, f"{seconds:.1f} s", baseline, seconds / suite.seconds, at_most=target)

        bare.edit({"shop.py": f"PRICE = 1\n{RULES}", "test_0.py": TEST + CHECKS})
        timed(bare)  # after which both proofs find the suite's run in the cache
        (_, without), (proof, seconds) = timed(bare), timed(bare, mutants=7)
        assert finding(proof, "mutants").summary.endswith("7 of 7 mutants")
        added = seconds - without
        report("Seven mutants", f"{added:.1f} s more", baseline, added / suite.seconds, at_most=0.5)


if __name__ == "__main__":
    main()
