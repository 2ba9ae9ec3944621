from devorch.demo.feature import build_a_feature
from devorch.demo.smoke_test import Demo
from devorch.management import base
from devorch.management.commands.demo_noop import NEXT_STEPS


class Command(base.Command):
    help = "Runs demo_noop, and then goes from a spec to a stack of PRs on a scripted model."

    def handle(self, **options: base.Options) -> None:
        Demo(self.operator, self.say).run()
        build_a_feature(self.say)
        self.say(NEXT_STEPS.format(devorch=base.own_name()))
