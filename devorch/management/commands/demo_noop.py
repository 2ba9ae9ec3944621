from devorch.demo.smoke_test import Demo
from devorch.management import base

NEXT_STEPS = """
Everything checked out. To run devorch on your own repository:

  cd your-repository
  export ANTHROPIC_API_KEY=…
  {devorch} init
  {devorch} doctor
  {devorch} plan "What to build"      # or, for one task: add "What to do"
  {devorch} accept STORY
  {devorch} run"""


class Command(base.Command):
    help = "Runs and checks the whole infrastructure on a sample repository, with no model."

    def handle(self, **options: base.Options) -> None:
        Demo(self.operator, self.say).run()
        self.say(NEXT_STEPS.format(devorch=base.own_name()))
