"""What tests, assertions and mutable code look like in each language, as ast-grep rules."""

from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from ast_grep_py import SgNode, SgRoot

Rule = dict[str, Any]

# A syntax tree takes a few hundred bytes for each node. A longer file is data, or generated.
LARGEST_SOURCE, LONGEST_SOURCE = 500_000, 20_000  # bytes, lines
CHECKS = r"(?i:_?(assert|expect|check|verify))\w*"


def kinds(*names: str, **more: Any) -> Rule:
    return {"any": [{"kind": name} for name in names], **more}


def having(name: str, regex: str) -> Rule:
    return {"has": {"field": name, "regex": regex}}


def within(rule: Rule, **more: str) -> Rule:
    return {"inside": {**rule, "stopBy": "end", **more}}


def swallowed(handler: str) -> Rule:
    """Return the rule for code in a `try` whose handler lets a failure pass."""
    lets_pass = {"kind": handler, "not": {"regex": r"\b(raise|throw|fail|assert|expect|done)"}}
    return within({"kind": "try_statement", "has": lets_pass}, field="body")


@dataclass(frozen=True)
class Language:
    grammar: str
    family: str
    test: Rule
    suite: Rule | None
    function: Rule
    call: Rule
    assertion: Rule
    skip: str
    """A regular expression for a mark or a call that can keep a test from running."""
    exit: Rule = field(default_factory=lambda: kinds("return_statement"))
    powerless: tuple[Rule, ...] = ()
    """Places in which an assertion cannot fail its test."""
    operation: Rule | None = None
    """An expression with an `operator`. None if the language gets no mutants."""
    condition: Rule | None = None
    negation: str = "!"
    statement: Rule | None = None
    """A statement that can be dropped, and what takes its place."""
    no_statement: str = "/* dropped */"
    not_run: Rule | None = None
    """Types, and other code that a test is not meant to check."""


FIXTURE = kinds("decorator", regex=r"^@[\w.]*fixture\b")
PYTHON = Language(
    grammar="python",
    family="python",
    test={
        "kind": "function_definition",
        **having("name", "^test"),
        "not": {
            "any": [
                within({"kind": "function_definition"}),
                {
                    "inside": {
                        "has": {"kind": "decorator", "regex": r"^@[\w.]*fixture\b"},
                        "kind": "decorated_definition",
                    }
                },
            ]
        },
    },
    suite=kinds("class_definition"),
    function=kinds("function_definition"),
    call=kinds("call"),
    assertion={
        "any": [
            {"kind": "assert_statement"},
            {"kind": "raise_statement", "regex": "^raise AssertionError"},
            {"kind": "call", **having("function", rf"(^|\.)({CHECKS}|fail\w*|raises\w*|warns)$")},
        ],
        "not": within({"kind": "assert_statement"}),
    },
    skip=r"\b(skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure|importorskip)\b(?! ?=)",
    powerless=(
        swallowed("except_clause"),
        within({"kind": "if_statement", **having("condition", "^(False|0)$")}, field="consequence"),
        within({"kind": "with_statement", "regex": r"^with \S*suppress\((Assert|(Base)?Except)"}),
    ),
    operation=kinds(
        "comparison_operator", "binary_operator", "boolean_operator", "augmented_assignment"
    ),
    condition=kinds("if_statement", "elif_clause"),
    negation="not ",
    statement={
        "any": [
            kinds("return_statement", regex=r"^return\s", **{"not": {"regex": "^return None$"}}),
            kinds("raise_statement", "delete_statement"),
            kinds("expression_statement", has=kinds("call", "await", "yield")),
            kinds("expression_statement", has={"kind": "assignment", **having("left", r"[.\[]")}),
        ]
    },
    no_statement="pass",
    not_run=kinds("type", "decorator", "parameters", "assert_statement", "string"),
)

# A name such as `it`, `test.each(rows)` or `describe.skip`.
CALLEE = r"(?s)^(t\.)?[xf]?({})(\.(only|skip|todo|each|for|concurrent|serial|sequential|failing|fails|skipIf|runIf)\b.*)?$"  # noqa: E501
SCRIPT_FUNCTION = kinds("arrow_function", "function_expression")
WITH_A_BODY = {"has": {"field": "arguments", "kind": "arguments", "has": {"nthChild": 2}}}
SHOULD = {"kind": "property_identifier", "regex": "^(should|expect)$"}
NODE_ASSERTS = r"((deep|not|strict|Deep|Strict)*[eE]qual|ok|throws|rejects|doesNotThrow|match)"
JAVASCRIPT = Language(
    grammar="javascript",
    family="javascript",
    test={
        "kind": "call_expression",
        "all": [having("function", CALLEE.format("it|test|specify")), WITH_A_BODY],
    },
    suite={
        "kind": "call_expression",
        "all": [having("function", CALLEE.format(r"(test\.)?describe|context|suite|it|test"))],
        **WITH_A_BODY,
    },
    function={
        "any": [
            {"kind": "function_declaration"},
            {"kind": "variable_declarator", "has": {"field": "value", **SCRIPT_FUNCTION}},
        ]
    },
    call=kinds("call_expression"),
    # The whole of a chain such as `expect(a).to.be.true`, and not `expect(a)` by itself.
    assertion={
        **kinds("call_expression", "member_expression"),
        "all": [
            {
                "any": [
                    {"regex": rf"^((\w+\.)?{CHECKS}|{NODE_ASSERTS}|t\.\w+)[.(<]"},
                    {"has": {**SHOULD, "stopBy": kinds("arguments")}},
                ]
            }
        ],
        "not": {
            "any": [
                {"inside": kinds("member_expression", "call_expression")},
                {"regex": r"^t\.(test|end|plan|log|comment|mock|skip|after|before|diagnostic)"},
                {"kind": "call_expression", **having("function", "^expect$")},
            ]
        },
    },
    skip=r"^x(it|test|describe|context)\b|\.(skip(If)?|runIf|todo|failing|fails)\b|\b(skip|todo):",
    powerless=(
        swallowed("catch_clause"),
        within(
            {"kind": "if_statement", **having("condition", r"^\((false|0)\)$")}, field="consequence"
        ),
    ),
    operation=kinds("binary_expression", "augmented_assignment_expression"),
    condition=kinds("if_statement", "ternary_expression"),
    statement={
        "inside": kinds("statement_block", "switch_case"),
        "any": [
            kinds("return_statement", has={"nthChild": 1}),
            kinds("throw_statement"),
            kinds("expression_statement", has=kinds("call_expression", "await_expression")),
            kinds(
                "expression_statement",
                has=kinds("assignment_expression"),
                **{"not": {"regex": r"^(module\.)?exports\b"}},
            ),
        ],
    },
    not_run=kinds("decorator", "formal_parameters", "template_string"),
)
TYPESCRIPT = replace(JAVASCRIPT, grammar="typescript")

TESTIFY = r"\.(No|Not)?(Equal|Nil|True|False|Error|Contains|Len|Empty|Zero|Panics)\w*$"
GO = Language(
    grammar="go",
    family="go",
    test={
        **kinds("function_declaration", "method_declaration"),
        **having("name", "^(Test|Example|Fuzz)($|[^a-z])"),
        "not": having("name", "^TestMain$"),
    },
    suite=None,
    function=kinds("function_declaration"),
    call=kinds("call_expression"),
    assertion={
        "kind": "call_expression",
        "any": [
            having(
                "function", rf"^\w+\.(Errorf?|Fatalf?|Fail\w*)$|(^|\.){CHECKS}(\.|$)|^require\."
            ),
            {**having("function", TESTIFY), "inside": kinds("expression_statement")},
        ],
        "not": having("function", r"^(fmt|\w*[eE]rr\w*)\."),
    },
    skip=r"\.Skip(f|Now)?\(",
    powerless=(
        within({"kind": "if_statement", **having("condition", "^false$")}, field="consequence"),
    ),
    operation=kinds("binary_expression", "assignment_statement"),
    condition=kinds("if_statement"),
    statement={
        **kinds("expression_statement", "assignment_statement", "inc_statement", "dec_statement"),
        "inside": kinds("block", "statement_list"),
    },
    not_run=kinds("array_type"),
)

# An item with this attribute among those before it.
MARKED = {
    name: {
        "follows": {
            "kind": "attribute_item",
            "regex": regex,
            "stopBy": {"not": kinds("attribute_item", "line_comment")},
        }
    }
    for name, regex in [
        ("test", r"^#\[(\w+::)*(rs)?test(_case)?\b"),
        ("only for tests", r"^#\[cfg\((all\()?test\b"),
        ("meant to panic", r"^#\[should_panic\b"),
    ]
}
RUST_TEST_CODE = {
    "any": [MARKED["test"], MARKED["only for tests"]],
    "not": kinds("attribute_item", "line_comment"),
}
RUST = Language(
    grammar="rust",
    family="rust",
    test={"kind": "function_item", **MARKED["test"]},
    suite=kinds("mod_item"),
    function=kinds("function_item"),
    call=kinds("call_expression"),
    assertion={
        "any": [
            {"kind": "macro_invocation", **having("macro", rf"(assert\w*|{CHECKS}|panic)$")},
            {"kind": "call_expression", **having("function", rf"(^|::){CHECKS}$")},
        ]
    },
    skip=r"#\[(cfg_attr\(.*)?ignore\b",
    exit=kinds("expression_statement", has=kinds("return_expression")),
    powerless=(
        within({"kind": "if_expression", **having("condition", "^false$")}, field="consequence"),
        within({"kind": "function_item", **MARKED["meant to panic"]}),
    ),
    operation=kinds("binary_expression", "compound_assignment_expr"),
    condition=kinds("if_expression", **{"not": having("condition", r"\blet\b")}),
    statement=kinds(
        "expression_statement",
        regex=";$",
        has=kinds("call_expression", "assignment_expression", "try_expression"),
    ),
    not_run={"any": [RUST_TEST_CODE, kinds("array_type", "type_arguments")]},
)

JAVA = Language(
    grammar="java",
    family="java",
    test={
        "kind": "method_declaration",
        "any": [{"has": kinds("modifiers", regex=r"@(\w+\.)*\w*Test\b")}, having("name", "^test")],
    },
    suite=kinds("class_declaration"),
    function=kinds("method_declaration"),
    call=kinds("method_invocation"),
    assertion={
        "any": [
            {"kind": "assert_statement"},
            {"kind": "method_invocation", **having("name", rf"^({CHECKS}|fail)$")},
        ]
    },
    skip=r"@(Disabled|Ignore|Enabled)\w*|\bassume\w+\(",
    powerless=(swallowed("catch_clause"),),
)

BY_SUFFIX = {
    ".py": PYTHON,
    **dict.fromkeys((".js", ".jsx", ".cjs", ".mjs"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".cts", ".mts"), TYPESCRIPT),
    ".tsx": replace(JAVASCRIPT, grammar="tsx"),
    ".go": GO,
    ".rs": RUST,
    ".java": JAVA,
}


def language_of(path: str) -> Language | None:
    return BY_SUFFIX.get(PurePosixPath(path).suffix)


def parse(language: Language, content: bytes) -> SgNode | None:
    """Return a file's syntax tree, or None if the file is too large."""
    if len(content) > LARGEST_SOURCE or content.count(b"\n") > LONGEST_SOURCE:
        return None
    return SgRoot(content.decode("utf-8-sig", "replace"), language.grammar).root()


def find(node: SgNode, rule: Rule | None) -> list[SgNode]:
    return node.find_all(**rule) if rule else []


def without_layout(text: str) -> str:
    """Return code in a form that a formatter does not change."""
    return "".join(text.split()).replace("'", '"').translate(str.maketrans("", "", ",;"))
