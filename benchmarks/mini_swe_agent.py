"""mini-swe-agent with its own default settings. Runs in its own virtual environment."""

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model

config = yaml.safe_load((package_dir / "config/mini.yaml").read_text())
model = get_model("anthropic/claude-sonnet-5-5", config["model"])
DefaultAgent(model, LocalEnvironment(**config["environment"]), **config["agent"]).run(
    "# Task mini: Go"
)
