import importlib
import inspect

import pytest

from devorch.renamed import RENAMED


@pytest.mark.parametrize("old", [old for old in RENAMED if ":" in old])
def test_a_name_that_moved_is_still_found_with_a_warning(old):
    module, _, name = old.partition(":")
    with pytest.deprecated_call(match=f"{old} is now"):
        assert getattr(importlib.import_module(module), name)


def test_a_module_that_moved_offers_its_names_and_no_others():
    from devorch import access
    from devorch.accounts import roles

    with pytest.deprecated_call():
        assert access.require is roles.require
    assert not hasattr(access, "never_released")


def test_a_renamed_parameter_is_still_taken_by_its_old_name():
    from devorch.execution import deliver

    with pytest.deprecated_call():
        assert list(inspect.signature(deliver.commit).parameters) == ["bench"]
