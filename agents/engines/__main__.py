"""Print the npm package and tested version of each engine that is named, or of all engines."""

import sys

from agents.engines.programs import PROGRAMS

for name in sys.argv[1:] or PROGRAMS:
    if name not in PROGRAMS:
        sys.exit(f"{name} is not one of {', '.join(PROGRAMS)}.")
    print(PROGRAMS[name].tested_package)
