"""What `devorch up` costs while nothing happens."""

import subprocess
import sys
import time

import psutil

from benchmarks.rig import cpu_of, report, rig
from tests.support.servers import free_port, is_listening, wait_for

SECONDS = 30

if __name__ == "__main__":
    with rig():
        port = free_port()
        up = subprocess.Popen(
            [sys.executable, "-m", "devorch", "up", f"--port={port}"], stdout=subprocess.DEVNULL
        )
        try:
            wait_for(lambda: is_listening(port))
            time.sleep(8)
            children = psutil.Process(up.pid).children(recursive=True)
            family = [up.pid, *(child.pid for child in children)]
            before = cpu_of(family)
            time.sleep(SECONDS)
            share = (cpu_of(family) - before) / SECONDS
        finally:
            up.terminate()
            up.wait()
    report("An idle `devorch up`", f"{share:.1%} of a core", "one core", share, at_most=0.03)
