"""A parser for the syntax of Liberty files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from spikegate.support.errors import UserError

_COMMENT_OR_CONTINUATION = re.compile(r"/\*.*?\*/|^\s*//[^\n]*|\\\s*\n", re.S | re.M)
_STATEMENT = re.compile(r'(\w+)\s*(?::\s*("[^"]*"|[^;\n]*)|\(((?:"[^"]*"|[^)"])*)\)\s*(\{)?)|\}')


@dataclass
class Group:
    """A statement `kind (name) { ... }`. Quotes are removed from `name` and attribute values."""

    kind: str = ""
    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)

    def iter_groups(self, *kinds: str) -> Iterator[Group]:
        """Yield the direct children whose kind is one of `kinds`."""
        return (group for group in self.groups if group.kind in kinds)

    def find_group(self, *kinds: str) -> Group | None:
        """Return the first direct child whose kind is one of `kinds`."""
        return next(self.iter_groups(*kinds), None)


def parse_liberty(text: str) -> Group:
    """Return the `library` group of `text`. Unbalanced braces raise ValueError or IndexError."""
    stack = [Group()]
    for match in _STATEMENT.finditer(_COMMENT_OR_CONTINUATION.sub("", text)):
        key, simple_value, arguments, opening_brace = match.groups()
        value = (simple_value or arguments or "").replace('"', "").strip()
        if opening_brace:
            group = Group(key, value)
            stack[-1].groups.append(group)
            stack.append(group)
        elif key:
            stack[-1].attributes[key] = value
        else:
            stack.pop()
    (root,) = stack
    if not (library := root.find_group("library")):
        raise UserError("not a Liberty file: it has no library group")
    return library
