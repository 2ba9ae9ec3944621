"""The shape of devorch.yaml."""

import json
import re
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from agents.budget import MICROS
from agents.engines import BUILTIN
from agents.engines.programs import ENGINES
from agents.models.endpoints import Api
from agents.sandbox.addresses import host_pattern
from agents.sandbox.variables import NEVER_PASSED
from devorch.errors import BadInput
from devorch.models.project import DEFAULT_MODEL, FORGES, ForgeSettings
from gitops.names import is_valid_branch
from policy import ActionType, Effect, Rule, Verdict

MAX_DOLLARS = 1_000_000
OWNER_AND_NAME = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+")


def _rule(test: Any, problem: str) -> AfterValidator:
    def check(value: str) -> str:
        if not test(value):
            raise ValueError(f"{value[:80]!r} {problem}")
        return value

    return AfterValidator(check)


def _is_storable(text: str) -> bool:
    return not re.search("[\x00\ud800-\udfff]", text)


def _one_line(text: str) -> str:
    if not (line := " ".join(text.split())):
        raise ValueError("it cannot be empty")
    return line


def _stays_inside(path: str) -> bool:
    return not PurePosixPath(path).is_absolute() and ".." not in PurePosixPath(path).parts


def _pattern(text: str) -> str:
    return Rule.parse(Effect.ALLOW, text).pattern


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_sign(value: object) -> object:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


T = TypeVar("T")
Many = Annotated[list[T], BeforeValidator(_listed)]  # one item may stand without its brackets
Storable = _rule(_is_storable, "holds a NUL or a broken character")
Text = Annotated[str, StringConstraints(max_length=100_000), Storable]
Line = Annotated[Text, AfterValidator(_one_line)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=100), Storable]
Name = Annotated[
    str,
    _rule(
        re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}").fullmatch,
        "must be up to 64 ASCII letters, digits, - and _, and start with a letter or digit",
    ),
]
Key = Annotated[
    str,
    _rule(
        lambda key: re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", key) and is_valid_branch(key),
        "must be up to 64 ASCII letters, digits, - _ and ., and fit in a branch name",
    ),
]
CheckName = Annotated[
    str,
    _rule(
        re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,63}").fullmatch,
        "must be up to 64 ASCII letters, digits, - _ : and ., and start with a letter or digit",
    ),
]
Command = Annotated[Text, _rule(str.strip, "is no command")]
Branch = Annotated[Label, _rule(is_valid_branch, "is not a valid branch name")]
InnerPath = Annotated[Line, _rule(_stays_inside, "must be a path inside the repository")]
OuterPath = Annotated[Line, _rule(lambda path: path[0] in "/~", "must be an absolute path")]
Variable = Annotated[
    Label, _rule(lambda name: not name.startswith(NEVER_PASSED), "is never shown to agents")
]
Host = Annotated[Line, AfterValidator(host_pattern)]
Pattern = Annotated[str, StringConstraints(max_length=500), Storable, AfterValidator(_pattern)]
Dollars = Annotated[Decimal, Field(ge=0, le=MAX_DOLLARS), BeforeValidator(_without_sign)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]

ONE_FORGE = f"a project has one forge: {' or '.join(FORGES)}"
NO_BATCHES_ON_A_FORGE = "merge_batch must be 1 on a forge, which merges one PR at a time"
Engine = Literal[*ENGINES]  # type: ignore[valid-type]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class TaskSpec(Spec):
    title: Line
    key: Key | None = Field(None, description="Derived from the title if left out.")
    description: Text = ""
    module: Name | None = None
    priority: int = Field(0, ge=-1_000_000, le=1_000_000, description="Higher goes first.")
    depends_on: Many[Key] = Field([], description="Keys of tasks that must be merged first.")
    acceptance: Text = Field("", description="A command that must pass before its PR opens.")


class StorySpec(Spec):
    title: Line
    key: Key | None = None
    module: Name | None = Field(None, description="For those of its tasks that name none.")
    status: Literal["draft", "ready"] = Field("ready", description="A draft holds its tasks back.")
    functional: Many[Line] = []
    non_functional: Many[Line] = []
    business_rules: Many[Line] = []
    definition_of_ready: Many[Line] = []
    definition_of_done: Many[Line] = []
    tasks: list[TaskSpec] = []


class ModuleSpec(Spec):
    name: Name
    responsibility: Text = ""
    paths: Many[InnerPath] = []
    engine: Engine | None = Field(None, description="Overrides the project's engine.")
    model: Label | None = Field(None, description="Overrides the project's model.")
    effort: Effort | None = Field(None, description="Overrides the project's effort.")


class DecisionSpec(Spec):
    file: Annotated[InnerPath, StringConstraints(max_length=500)]
    modules: Many[Name] = Field([], description="None for the whole project.")


class Limits(Spec):
    task_budget: Dollars = Field(Decimal("0.50"), description="Dollars that one task may cost.")
    project_budget: Dollars | None = Field(None, description="Dollars for all tasks, ever.")
    iterations: Count = 60
    command_seconds: Count = 600
    test_seconds: Count = 1800
    memory_mb: int = Field(4096, ge=32, le=10_000_000, description="For one command.")
    processes: int = Field(1024, ge=16, le=1_000_000, description="For one command, with threads.")
    change_mb: Count = 50


class Permissions(Spec):
    allow: Many[Pattern] = []
    ask: Many[Pattern] = []
    deny: Many[Pattern] = []


class SandboxSpec(Spec):
    network: bool = Field(False, description="Lets commands and the suite use the network.")
    hosts: Many[Host] = Field([], description="What `setup` may reach, beyond its known needs.")
    read: Many[OuterPath] = Field([], description="More paths that commands may read.")
    env: Many[Variable] = Field([], description="Variables that are passed on.")


class ReviewSpec(Spec):
    model: Label | None = Field(None, description="By default, the author's.")
    rounds: int = Field(2, ge=0, le=10, description="How often it may send a run's work back.")
    instructions: Text = ""


class ModelSpec(Spec):
    """Prices are in dollars per million tokens."""

    api: Api | None = Field(None, description="By default its maker's, or else `anthropic`.")
    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    context_window: int | None = Field(None, ge=4096, le=100_000_000)

    @model_validator(mode="after")
    def _priced_whole(self) -> Self:
        prices = (self.input, self.output, self.cache_read, self.cache_write)
        if None in prices[:2] and any(price is not None for price in prices):
            raise ValueError("a price needs both `input` and `output`")
        return self


class ForgeSpec(Spec):
    repo: Annotated[Label, _rule(OWNER_AND_NAME.fullmatch, "must be owner/name")]
    label: Label | None = Field(None, description="Issues with this label become tasks.")
    merge_method: Literal["merge", "squash", "rebase"] = "merge"


class ProjectSpec(Spec):
    project: Name
    repo: Annotated[Text, StringConstraints(min_length=1)] = Field(
        description="A path, relative to this file, or a URL."
    )
    base: Branch | None = Field(None, description="Default: the repository's default branch.")
    setup: Text = Field(
        "", description="Installs dependencies, from the hosts that it is known to need."
    )
    test: Text = Field("", description="Runs the suite. It may write JUnit XML to $DEVORCH_JUNIT.")
    checks: dict[CheckName, Command] = Field({}, description="All must pass, beside `test`.")
    format: Text = Field("", description="Runs on the agent's files before each proof.")
    known_failures: Many[Line] = Field(
        [], description="Globs of test ids or check names that may fail, if they do on the base."
    )
    require_test: bool = Field(False, description="Some new test must fail without the change.")
    setup_inputs: Many[Line] = Field([], description="`setup` runs again when these change.")
    services: Text = Field("", description="Runs in the sandbox before each command and suite.")
    copy_: Many[InnerPath] = Field([], alias="copy", description="Ignored files or folders.")
    engine: Engine = Field(BUILTIN, description="The agent that does the work.")
    model: Label = DEFAULT_MODEL
    effort: Effort | None = Field(None, description="How hard the model thinks.")
    models: dict[Label, ModelSpec] = Field({}, description="APIs, prices and context windows.")
    review: ReviewSpec | None = Field(None, description="A second agent reviews proven work.")
    limits: Limits = Limits()
    protected: Many[Label] = Field([], description="More branches that only a person merges into.")
    guarded: Many[InnerPath] = Field(
        [], description="Globs of paths. Pushing a change to one waits for a person."
    )
    merge_batch: int | None = Field(None, ge=1, le=100, description="8 by default; 1 on a forge.")
    autonomy: dict[ActionType, Verdict] = {}
    permissions: Permissions = Permissions()
    sandbox: SandboxSpec = SandboxSpec()
    github: ForgeSpec | None = None
    gitea: ForgeSpec | None = Field(None, description="Gitea or Forgejo.")
    modules: list[ModuleSpec] = []
    decisions: list[DecisionSpec] = []
    stories: list[StorySpec] = []
    tasks: list[TaskSpec] = []

    @property
    def forge(self) -> ForgeSettings | None:
        for kind in FORGES:
            if spec := getattr(self, kind):
                return ForgeSettings(kind, spec.repo, spec.label or "", spec.merge_method)
        return None

    @model_validator(mode="after")
    def _one_forge_and_no_batches(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in FORGES) > 1:
            raise ValueError(ONE_FORGE)
        if self.forge and (self.merge_batch or 1) > 1:
            raise ValueError(NO_BATCHES_ON_A_FORGE)
        return self


def attribute_of(spec: type[Spec], name: str) -> str:
    """The attribute behind a name in the file."""
    return next(own for own, field in spec.model_fields.items() if (field.alias or own) == name)


def kind_of(spec: type[Spec], path: str) -> Any:
    """The type, with its rules, of the field at a path such as `limits.iterations`."""
    name, _, rest = path.partition(".")
    field = spec.model_fields[attribute_of(spec, name)]
    if rest:
        inner: Any = (*get_args(field.annotation), field.annotation)[0]  # of `Inner | None` too
        return kind_of(inner, rest)
    return Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation


def plain_message(error: Any) -> str:
    return str(error["msg"]).removeprefix("Value error, ")


S = TypeVar("S", bound=Spec)


def validated(kind: type[S], **values: object) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{first['loc'][0]}: {plain_message(first)}.") from None


def to_micros(amount: Decimal) -> int:
    return int(amount * MICROS)


def parse_dollars(text: str) -> int:
    try:
        return to_micros(TypeAdapter(Dollars).validate_python(text))
    except ValidationError:
        raise BadInput(f"{text!r} is not an amount of dollars, such as 0.50.") from None


def json_schema() -> str:
    return json.dumps(
        ProjectSpec.model_json_schema() | {"patternProperties": {"^x-": {}}}, indent=2
    )
