import textwrap
import time

from django.core.management import CommandParser

from agents.text import clip
from devorch.execution import transcripts
from devorch.management import base
from devorch.models import Task
from devorch.operations.removal import unless_removed

POLL_SECONDS = 0.5
LONGEST_RESULT = 2000


class Command(base.Command):
    help = "Prints a task's transcript."

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_project(parser)
        parser.add_argument("task_key")
        parser.add_argument("--follow", "-f", action="store_true", help="Until its work ends.")
        parser.add_argument("--full", action="store_true", help="With prompts, and nothing cut.")

    def handle(self, project: str | None, task_key: str, **options: base.Options) -> None:
        task, last = self.task(self.project(project), task_key), 0
        at_work = Task.objects.filter(
            pk=task.pk, status__in=["todo", "in_progress"], blocked_code=""
        )
        with unless_removed(task.project):
            while True:
                is_over = not (options["follow"] and at_work.exists())
                part = transcripts.since(task, last)
                for line in part.lines:
                    self.say(_text_of(line, options["full"]))
                self.stdout.flush()
                if part.last is None and is_over:
                    break
                last = part.last or last
                time.sleep(0 if part.last else POLL_SECONDS)
        if not last:
            self.say(f"{task} has no transcript.")


def _text_of(line: transcripts.Line, full: bool) -> str:
    match line.kind:
        case "prompt":
            return f"== {line.text}\n" + (f"{line.result}\n" if full else "")
        case "call":
            detail = (
                f"{line.arguments}\n{line.result}" if full else clip(line.result, LONGEST_RESULT)
            )
            failed = " (failed)" if line.is_error else ""
            return f"> {line.tool} {line.text}{failed}\n{textwrap.indent(detail, '    ')}"
        case "note":
            return f"devorch: {line.text}"
    return line.text
