"""Plans: the planner's scripted reports, and files in other tools' formats."""

import json

from devorch.planning.accepting import accept
from devorch.planning.drafts import Draft, find_plan
from devorch.planning.import_files import PlanFile
from devorch.planning.importing import import_plan
from devorch.planning.requests import request_plan
from tests.support.replies import call

SPEC = "# Coupons\n\nA coupon takes a tenth off the cart."
SPEC_KIT = """\
# Tasks: Café menu

## Format: `[ID] [P?] [Story] Description`

```text
- [ ] T000 [P] An example
```

## Phase 1: Setup (Shared Infrastructure)

- [x] T001 Create the package

## Phase 2: Foundational (Blocking Prerequisites)

**Purpose**: What every story needs

- [X] T002 Add the Dish model
- [ ] T003 [P] Add the Menu model

**Checkpoint**: The models are there
---

## Phase 3: User Story 1 - Browse the menu (Priority: P1) 🎯 MVP

### Tests for User Story 1 (write these first, they must fail)

- [ ] T004 [P] [US1] Test the list

### Implementation for User Story 1

- [ ] T005 [US1] List the entrées in web/menu.py

## Phase 4: User Story 2 - Search (Priority: P2)

- [ ] T006 [US2] Search by name in api/search.py

## Phase 5: User Story 3 - Favourites (Priority: P3)

- [ ] T007 [US3] Mark a dish in the list (depends on T005)

## Phase 6: Polish & Cross-Cutting Concerns

- [ ] T008 Update the README

## Notes

- [P] tasks touch different files
"""
KIRO = """\
# Implementation Plan: Café orders

- [x] 1. Set up the package
  - _Requirements: 1.1_

- [ ] 2. Take an order
  - [x] 2.1 Add the Order model
    - It has a table number
  - [ ] 2.2 Add the crème endpoint
    - _Requirements: 2.3_
  - [ ]* 2.3 Write a property test

- [ ] 3. Checkpoint - Ensure all tests pass
  - Ask the user if questions arise.

- [ ] 4. Pay
- [-] 4.1 Charge the card
  - Retry once

- [ ] 4.2 Print the bill

- [ ]* 5. Add a loyalty card

- [x] 6. Add checkpoint support
  - [ ] 6.1 Resume an order

## Notes

- Tasks marked with `*` are optional
"""
OPENSPEC = """\
## 1. Data
- [x] 1.1 Add the column

## 2. Règles
* [X] 2.1 Round up
* [ ] 2.2 Refuse a negative tip
  * [ ] 2.2.1 In the API too

## 3. Pages
1. [ ] 3.1 Show the tip

<!--
- [ ] 3.2 Nobody wants this
-->

## 4. Verification
- [ ] 4.1 Run the suite
"""


def task_master(*tasks, tag="master"):
    """Return a tasks.json. Each task is given as its id, its dependencies and any more fields."""
    entries = [
        {"id": number, "title": f"Task {number}", "dependencies": needs} | dict(*more)
        for number, needs, *more in tasks
    ]
    return json.dumps({tag: {"tasks": entries}} if tag else {"tasks": entries}, indent=2)


def task(key, needs="", **fields):
    wording = {"title": f"Do {key}", "description": f"All about {key}."}
    return {"key": key, "depends_on": needs.split()} | wording | fields


def report(*tasks, **fields):
    return call("report_plan", **{"title": "Coupons", "tasks": list(tasks)} | fields)


CHAIN = report(task("a"), task("b", "a"), task("c", "b"))


def planned(shop, model, *replies, user=None, **settings):
    """Have the planner write `coupons` with these replies, and return its draft."""
    model.script("plan-coupons", *replies or [CHAIN])
    shop.load(**settings)
    shop.attend()
    request_plan(user or shop.owner, shop.project, SPEC)
    shop.settle()
    return draft_of(shop)


def imported(shop, text, name="cafe", user=None, **options):
    return Draft(import_plan(user or shop.owner, shop.project, PlanFile(text, name), **options))


def draft_of(shop, key="coupons"):
    return Draft(find_plan(shop.project, key))


def accept_as_it_is(shop, key="coupons"):
    draft = draft_of(shop, key)
    return accept(shop.owner, draft.story, draft.version)


def needs_of(draft):
    return {row.task.key: " ".join(row.needs) for row in draft.rows}
