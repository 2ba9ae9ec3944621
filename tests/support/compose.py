"""docker-compose.yml, as the real Compose reads it."""

import json
import os
import subprocess

from tests.support.dockerfile import ROOT
from tests.support.servers import PASSWORD, require


def services(folder, **variables):
    """Return the services that `docker compose config` gives, for a .env with these variables."""
    program = require("docker-compose", how="install Docker Compose 2.24 or later on PATH")
    variables = {"POSTGRES_PASSWORD": PASSWORD, "REDIS_PASSWORD": PASSWORD} | variables
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    place = ["--file", ROOT / "docker-compose.yml", "--project-directory", folder]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    ran = subprocess.run([program, *place, "config", "--format=json"], env=env, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    return json.loads(ran.stdout)["services"]
