from dataclasses import dataclass, field


@dataclass(frozen=True)
class Guess:
    kind: str
    setup: str
    test: str
    checks: dict[str, str] = field(default_factory=dict)
    format: str = ""
    possible_checks: dict[str, str] = field(default_factory=dict)
    """Those whose tool `setup` would not install as the project does. They are left as comments."""
