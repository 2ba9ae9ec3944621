"""What a proof costs beside one run of a one-minute suite, with and without a changed test."""

import tempfile
import time
from pathlib import Path

from agents.proof.verdict import Proof
from benchmarks.rig import report
from tests.support.bare import Bare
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


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="devorch-controls-") as scratch:
        repo = Repo(Path(scratch, "shop"))
        repo.commit({"shop.py": "PRICE = 1\n"} | {f"test_{n}.py": TEST for n in range(FILES)})
        bare = Bare(repo, Path(scratch, "home")).check_out()
        suite = bare.prover(COMMAND).base(bare.base).suite
        assert suite.green, suite.output
        for work, change, target in TASKS:
            bare.check_out().change(change)
            began = time.monotonic()
            proof = bare.prove(COMMAND)
            seconds = time.monotonic() - began
            assert isinstance(proof, Proof), proof
            assert not proof.caution, proof.caution
            baseline = f"one suite run: {suite.seconds:.1f} s"
            report(work, f"{seconds:.1f} s", baseline, seconds / suite.seconds, at_most=target)


if __name__ == "__main__":
    main()
