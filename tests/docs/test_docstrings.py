"""The docstrings of the API reference are numpydoc, and match the signatures."""

import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path
from pkgutil import resolve_name

import pytest
from numpydoc.docscrape import NumpyDocString

from rfesvm import InputError

REFERENCE = Path(__file__).parents[2] / "docs" / "python.md"


def iter_public_callables():
    for name in re.findall(r"^::: (\S+)", REFERENCE.read_text("utf-8"), re.MULTILINE):
        item = resolve_name(name)
        yield pytest.param(item, id=name)
        for attribute in vars(item) if inspect.isclass(item) else ():
            member = getattr(item, attribute, None)
            is_ours = inspect.isroutine(member) and not attribute.startswith(("_", "test_"))
            # scikit-learn generates set_fit_request and its like.
            if is_ours and member.__module__.startswith("rfesvm"):
                yield pytest.param(member, id=f"{name}.{attribute}")


def list_documented_names(section):
    return sorted(name.strip(" *") for entry in section for name in entry.name.split(","))


def list_parameters(item):
    is_abstract = inspect.isabstract(item) or getattr(item, "_is_protocol", False)
    names = [] if is_abstract else inspect.signature(item).parameters
    return sorted(name for name in names if name != "self")


@pytest.mark.parametrize("item", list(iter_public_callables()))
def test_docstring_parameters_match_signature(item):
    docstring = NumpyDocString(inspect.getdoc(item) or "")
    assert any(docstring["Summary"])
    if (is_dataclass(item) or hasattr(item, "_fields")) and not docstring["Parameters"]:
        # A record that rfesvm constructs documents the attributes that users read.
        attributes = list_documented_names(docstring["Attributes"])
        assert attributes
        assert set(attributes) <= {*list_parameters(item), *dir(item)}
    elif item is not InputError:
        assert list_documented_names(docstring["Parameters"]) == list_parameters(item)
