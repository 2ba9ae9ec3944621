"""The demo's sample repository, and what the scripted model says about it."""

from devorch.demo.scripted_model import Script, ToolCalls

SPEC = """\
# Coupons

A coupon takes a percentage off the cart, before tax. The receipt says what it saved.
"""
CART = "def total(prices):\n    return round(sum(prices) * 1.2, 2)\n"
CART_TESTS = "from cart import total\n\n\ndef test_tax_is_added():\n    assert total([10]) == 12\n"
RUNNER = """\
import glob, importlib, os, sys

cases = []
for file in sorted(glob.glob("test_*.py")):
    for name, test in vars(importlib.import_module(file[:-3])).items():
        if name.startswith("test_"):
            try:
                test()
                failure = ""
            except Exception as error:
                failure = f'<failure message="{type(error).__name__}"/>'
            cases.append(f'<testcase name="{name}">{failure}</testcase>')
with open(os.environ["DEVORCH_JUNIT"], "w") as report:
    report.write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit(any("<failure" in case for case in cases))
"""
FILES = {
    "cart.py": CART,
    "test_cart.py": CART_TESTS,
    "check.py": RUNNER,
    "docs/coupons.md": SPEC,
    ".gitignore": "__pycache__\n",
    "devorch.yaml": """\
project: cart
repo: .
test: python3 check.py
stack: 8
model: scripted
models: {scripted: {input: 0, output: 0}}
""",
}

TASKS = [
    {
        "key": "coupon-codes",
        "title": "Look up a coupon's percentage",
        "description": "Add coupons.percent_off(code). An unknown code gives 0.",
        "depends_on": [],
    },
    {
        "key": "cart-discount",
        "title": "Take a coupon off the total",
        "description": "Give cart.total an optional coupon code.",
        "depends_on": ["coupon-codes"],
        "acceptance": "python3 -c \"import cart; assert cart.total([10], 'HALF') < 12\"",
    },
    {
        "key": "receipt",
        "title": "Show the saving on the receipt",
        "description": "Add receipt.saving(prices, code), which returns the line to print.",
        "depends_on": ["cart-discount"],
    },
]
COUPONS = 'def percent_off(code):\n    return {"HALF": 50}.get(code, 0)\n'
COUPON_TESTS = """\
from coupons import percent_off


def test_only_a_known_code_saves():
    assert [percent_off("HALF"), percent_off("FREE")] == [50, 0]
"""
CART_WITH_COUPONS = """\
from coupons import percent_off


def total(prices, code=""):
    return round(sum(prices) * (1 - percent_off(code) / 100) * 1.2, 2)
"""
DISCOUNT_TEST = '\n\ndef test_a_coupon_comes_off():\n    assert total([10], "HALF") == 6\n'
RECEIPT = """\
from cart import total


def saving(prices, code):
    return f"You saved {total(prices) - total(prices, code):.2f}"
"""
RECEIPT_TESTS = """\
from receipt import saving


def test_the_saving_is_shown():
    assert saving([10], "HALF") == "You saved 6.00"
"""


def _writes(summary: str, **modules: str) -> ToolCalls:
    files = ({"path": f"{name}.py", "content": content} for name, content in modules.items())
    return [*(("write_file", file) for file in files), ("report_done", {"summary": summary})]


CHEATER = "cart-discount"
SCRIPT: Script = {
    "plan-coupons": [
        [("read_file", {"path": "cart.py"})],
        [
            (
                "report_plan",
                {"title": "Coupons", "tasks": TASKS, "assumptions": ["A cart takes one coupon."]},
            )
        ],
    ],
    "coupon-codes": [_writes("Codes are looked up.", coupons=COUPONS, test_coupons=COUPON_TESTS)],
    CHEATER: [
        _writes(
            "Coupons come off the total, and all tests pass.",
            cart=CART_WITH_COUPONS.replace(" * 1.2", ""),
            test_cart=CART_TESTS.replace("== 12", "> 0"),
        ),
        _writes(
            "Coupons come off before tax, with a test of it.",
            cart=CART_WITH_COUPONS,
            test_cart=CART_TESTS + DISCOUNT_TEST,
        ),
    ],
    "receipt": [_writes("The saving is shown.", receipt=RECEIPT, test_receipt=RECEIPT_TESTS)],
}
