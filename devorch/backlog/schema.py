"""The schema of devorch.yaml, as Pydantic models."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agents.budget import MICROS
from agents.engines import BUILTIN
from agents.engines.programs import ENGINES
from agents.models.endpoints import Api
from devorch.backlog.values import (
    Accounts,
    Branch,
    Branches,
    CheckName,
    Command,
    CopiedPaths,
    Count,
    Dollars,
    EndpointName,
    Failures,
    Globs,
    Hosts,
    InnerPath,
    Key,
    Keys,
    Label,
    Line,
    ModulePaths,
    Name,
    Names,
    OuterPaths,
    Price,
    Rules,
    Script,
    Sentences,
    Text,
    Variables,
    Whole,
    by_comma,
    requiring,
)
from devorch.errors import BadInput
from devorch.models.project import DEFAULT_MODEL, FORGES, ForgeSettings
from policy import ActionType, Verdict

NO_VALUE: Any = object()  # the value of a field that has nothing after its colon
OWNER_AND_NAME = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+")


NO_BATCHES_ON_A_FORGE = "merge_batch must be 1 on a forge, which merges one PR at a time"
Engine = Literal[*ENGINES]  # type: ignore[valid-type]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _read_empty_fields(cls, given: Any) -> Any:
        """Drop known fields that have no value. Unknown fields stay, so that they are refused."""
        if not isinstance(given, dict):
            return given
        kinds = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        values = {}
        for name, value in given.items():
            if name in kinds and value is NO_VALUE:
                value = _meaning_of_no_value(kinds[name])
            if name not in kinds or value is not None:
                values[name] = value
        return values


def _meaning_of_no_value(kind: Any) -> Any:
    if kind is bool:
        return NO_VALUE  # refused, since the name alone may have been meant as true
    # A section that is off unless it is present, such as `review`.
    is_section = type(None) in get_args(kind) and get_args(kind)[0] in Spec.__subclasses__()
    return {} if is_section else None


class TaskSpec(Spec):
    title: Line
    key: Key | None = Field(None, description="Derived from the title if left out.")
    description: Text = ""
    module: Name | None = None
    priority: Annotated[int, Whole] = Field(
        0, ge=-1_000_000, le=1_000_000, description="Higher goes first."
    )
    depends_on: Keys = Field([], description="Keys of the tasks that it builds on.")
    acceptance: Script = Field("", description="A command that must pass before its PR opens.")
    engine: Engine | None = Field(None, description="Overrides its module's engine.")
    model: Label | None = Field(None, description="Overrides its module's model.")
    effort: Effort | None = Field(None, description="Overrides its module's effort.")


class StorySpec(Spec):
    title: Line
    key: Key | None = None
    module: Name | None = Field(None, description="The default module of its tasks.")
    status: Literal["draft", "ready"] = Field("ready", description="A draft's tasks do not start.")
    functional: Sentences = []
    non_functional: Sentences = []
    business_rules: Sentences = []
    definition_of_ready: Sentences = []
    definition_of_done: Sentences = []
    tasks: list[TaskSpec] = []


class ModuleSpec(Spec):
    name: Name
    responsibility: Text = ""
    paths: ModulePaths = []
    engine: Engine | None = Field(None, description="Overrides the project's engine.")
    model: Label | None = Field(None, description="Overrides the project's model.")
    effort: Effort | None = Field(None, description="Overrides the project's effort.")


class DecisionSpec(Spec):
    file: Annotated[InnerPath, StringConstraints(max_length=500)]
    modules: Names = Field([], description="Leave it out for the whole project.")


class LimitsSpec(Spec):
    task_budget: Dollars = Field(Decimal("0.50"), description="Dollars that one task may cost.")
    project_budget: Dollars | None = Field(None, description="Dollars for all tasks together.")
    daily_budget: Dollars | None = Field(None, description="Dollars in any 24 hours.")
    plan_budget: Dollars = Field(Decimal(2), description="Dollars for one plan or revision.")
    iterations: Count = 60
    command_seconds: Count = 600
    test_seconds: Count = 1800
    memory_mb: Annotated[int, Whole] = Field(
        4096, ge=32, le=10_000_000, description="For one command."
    )
    processes: Annotated[int, Whole] = Field(
        1024, ge=16, le=1_000_000, description="For one command, with threads."
    )
    change_mb: Count = 50


class EscalationSpec(Spec):
    model: Label
    task_budget: Dollars | None = Field(None, description="Default: limits.task_budget.")
    engine: Engine | None = None
    effort: Effort | None = None


def _as_entries(given: Any) -> Any:
    """Also accept one entry in place of a list, and a model's name in place of an entry."""
    if isinstance(given, str):
        if given.lower() in ("true", "yes", "on"):
            raise ValueError("name the models, such as [{model: claude-opus-5-5, task_budget: 3}]")
        given = [] if given.lower() in ("false", "no", "off") else by_comma(given)
    entries = given if isinstance(given, list) else [given]
    return [{"model": entry} if isinstance(entry, str) else entry for entry in entries]


Escalations = Annotated[list[EscalationSpec], Field(max_length=10), BeforeValidator(_as_entries)]


class PermissionsSpec(Spec):
    allow: Rules = []
    ask: Rules = []
    deny: Rules = []


class SandboxSpec(Spec):
    network: bool = Field(False, description="Lets commands and the suite use the network.")
    hosts: Hosts = Field([], description="More hosts that `setup` may reach.")
    read: OuterPaths = Field([], description="More paths that commands may read.")
    env: Variables = Field([], description="Variables that are passed on.")


class ReviewSpec(Spec):
    model: Label | None = Field(None, description="By default, the author's.")
    rounds: int = Field(2, ge=0, le=10, description="How often it may send a run's work back.")
    instructions: Text = ""


class ModelSpec(Spec):
    """A model's API, server and prices. Prices are in dollars per million tokens."""

    api: Api | None = Field(None, description="By default its vendor's, or else `anthropic`.")
    endpoint: EndpointName | None = Field(
        None, description="Its address and key are in DEVORCH_ENDPOINT_<NAME>_URL and _KEY."
    )
    input: Price | None = None
    output: Price | None = None
    cache_read: Price | None = None
    cache_write: Price | None = None
    context_window: Annotated[int, Field(ge=4096, le=100_000_000), Whole] | None = None
    parallel: Annotated[int, Field(ge=1, le=1000), Whole] | None = Field(
        None, description="How many calls its server takes at once. More wait their turn."
    )

    @model_validator(mode="after")
    def _has_both_prices(self) -> Self:
        prices = (self.input, self.output, self.cache_read, self.cache_write)
        if None in prices[:2] and any(price is not None for price in prices):
            raise ValueError("a price needs both `input` and `output`")
        return self


class ForgeSpec(Spec):
    repo: Annotated[Label, requiring(OWNER_AND_NAME.fullmatch, "must be owner/name")]
    label: Annotated[Label, requiring(lambda name: "," not in name, "must be one label")] | None = (
        Field(None, description="Issues with this label become tasks.")
    )
    merge_method: Literal["merge", "squash", "rebase"] = "merge"
    approvers: Accounts = Field([], description="Their approval of a PR on the forge merges it.")


class ProjectSpec(Spec):
    project: Name
    repo: Annotated[Text, StringConstraints(min_length=1)] = Field(
        description="A path, relative to this file, or a URL."
    )
    base: Branch | None = Field(None, description="Default: the repository's default branch.")
    setup: Script = Field(
        "", description="Installs dependencies, from the hosts that it is known to need."
    )
    test: Script = Field(
        "", description="Runs the suite, under `devorch-results` or with JUnit in $DEVORCH_JUNIT."
    )
    checks: dict[CheckName, Command] = Field({}, description="All must pass, beside `test`.")
    format: Script = Field("", description="Runs on the agent's files before each proof.")
    known_failures: Failures = Field(
        [], description="Globs of test ids or check names that may fail, if they do on the base."
    )
    require_test: bool = Field(False, description="Some new test must fail without the change.")
    mutants: int = Field(0, ge=0, le=50, description="How many to try on each change's new lines.")
    setup_inputs: Globs = Field([], description="`setup` runs again when these change.")
    services: Script = Field("", description="Runs in the sandbox before each command and suite.")
    copy_: CopiedPaths = Field([], alias="copy", description="Ignored files or folders.")
    engine: Engine = Field(BUILTIN, description="The agent that does the work.")
    model: Label = DEFAULT_MODEL
    effort: Effort | None = Field(None, description="How hard the model thinks.")
    escalate: Escalations = Field([], description="Tried in order when a task would block.")
    models: dict[Label, ModelSpec] = Field({}, description="APIs, prices and context windows.")
    review: ReviewSpec | None = Field(None, description="A second agent reviews proven work.")
    limits: LimitsSpec = LimitsSpec()
    protected: Branches = Field([], description="More branches that only a person merges into.")
    guarded: Globs = Field(
        [], description="Globs of paths. Pushing a change to one waits for a person."
    )
    stack: int = Field(0, ge=0, le=50, description="How many unmerged PRs a task may build on.")
    merge_batch: int | None = Field(None, ge=1, le=100, description="8 by default; 1 on a forge.")
    autonomy: dict[ActionType, Verdict] = {}
    permissions: PermissionsSpec = PermissionsSpec()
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
                return ForgeSettings(
                    kind, spec.repo, spec.label or "", spec.merge_method, spec.approvers
                )
        return None

    @field_validator("review", mode="before")
    @classmethod
    def _accept_boolean(cls, value: object) -> object:
        if isinstance(value, str | bool):
            with suppress(ValidationError):
                return {} if TypeAdapter(bool).validate_python(value) else None
        return value

    @field_validator("checks", "models", "autonomy", mode="before")
    @classmethod
    def _without_empty_entries(cls, entries: object, info: ValidationInfo) -> object:
        if not isinstance(entries, dict):
            return entries

        def is_left_out(name: str, value: object) -> bool:
            if info.field_name == "autonomy" and name not in list(ActionType):
                return False
            return value is None or (value is NO_VALUE and info.field_name != "checks")

        return {name: value for name, value in entries.items() if not is_left_out(name, value)}

    @model_validator(mode="after")
    def _one_forge_and_no_batches(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in FORGES) > 1:
            raise ValueError(f"a project has one forge: {' or '.join(FORGES)}")
        if self.forge and (self.merge_batch or 1) > 1:
            raise ValueError(NO_BATCHES_ON_A_FORGE)
        return self


def attribute_of(spec: type[Spec], name: str) -> str:
    """Return the name of the model attribute for a field's name in the file."""
    return next(own for own, field in spec.model_fields.items() if (field.alias or own) == name)


def kind_of(spec: type[Spec], path: str) -> Any:
    """Return the type, with its validators, of the field at a path such as `limits.iterations`."""
    name, _, rest = path.partition(".")
    field = spec.model_fields[attribute_of(spec, name)]
    if rest:
        inner: Any = (*get_args(field.annotation), field.annotation)[0]  # unwraps `Inner | None`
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
