"""A change at the limit of size is proved in bounded memory, however many lines it has."""

import subprocess
import sys

PROVE = """
import pathlib, resource, sys
from tests.support.bare import Bare
from tests.support.repo import Repo
bare = Bare(Repo.at(pathlib.Path(sys.argv[1])), pathlib.Path(sys.argv[2])).check_out()
bare.change(sys.argv[3])
proof = bare.prove("echo SF:0.py > $DEVORCH_COVERAGE", mutants=1)
assert proof.findings
# Not RUSAGE_SELF, which starts at the size of the pytest process that forked this one.
own = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(max(int(own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""
CHANGE = """
for n in 0 1 2 3 4; do yes a | head -c 7800000 >> $n.py; echo '# noqa' >> $n.py; done
for n in $(seq 4); do yes 'assert a' | head -c 2000000 >> test_$n.py; done
yes 'a += 1' | head -n 19000 > short.py
"""


def test_47_mb_of_short_lines_take_under_400_mb(bare):
    bare.repo.commit({"0.py": "a\n", "test_1.py": "def test_a(): ...\n"})
    command = [sys.executable, "-c", PROVE, bare.repo.path, bare.home, CHANGE]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert int(ran.stdout) < 400_000  # kB
