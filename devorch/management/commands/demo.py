from devorch.demo.proof import show_the_proof
from devorch.demo.smoke_test import Demo
from devorch.management import base
from devorch.management.commands.demo_noop import NEXT_STEPS


class Command(base.Command):
    help = "Runs demo_noop, and then shows the proof at work on a scripted model."

    def handle(self, **options: base.Options) -> None:
        Demo(self.operator, self.say).run()
        show_the_proof(self.say)
        self.say(NEXT_STEPS.format(devorch=base.own_name()))
