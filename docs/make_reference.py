"""Write reference.md from the docstrings of the public names: python docs/make_reference.py"""

import inspect
import re
from functools import cached_property
from pathlib import Path

import ppltrees as pt

HEADING = """# Reference

Every public name of `ppltrees`. `python docs/make_reference.py` writes this page from the docstrings.
"""
# What a posterior or a mechanism implements for the package, and a user does not call.
HOOKS = {
    *("model_draws", "variable_domains", "condition_names", "chain_count", "doubts", "remarks", "sections"),
    "ranges_seen",
    *("bound", "known_mechanism", "known_table", "code", "encode", "decode", "dtype", "of", "watched_traces"),
    *("batched_tables", "state_indices", "bins", "index_of", "describe", "reaching"),
}


def signature(name: str, function: object) -> str:
    """Without its annotations, which name the package's own aliases."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # An exception's class has none.
        return name
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return name + re.sub(r"<[^<>]*>", "...", str(inspect.Signature(plain)))


def prose(docstring: str) -> str:
    """Lines that start with the names of arguments become a list."""
    return re.sub(r"(?m)^([a-z_]+(?:, [a-z_]+)*): ", r"- `\1`: ", docstring)


def members(owner: type, described: dict[object, str]) -> list[str]:
    """Its documented methods and properties. One that an earlier class has too is only linked."""
    entries, shared = [], {}
    for name, member in inspect.getmembers_static(owner):
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
        ours = inspect.isfunction(function) and function.__module__.startswith("ppltrees")
        if name.startswith("_") or name in HOOKS or not ours or not function.__doc__:
            continue
        if (home := described.setdefault(function, owner.__name__)) != owner.__name__:
            shared.setdefault(home, []).append(f"`{name}`")
        else:
            head = name if is_property else signature(name, getattr(owner, name))
            entries.append(f"**`{head}`**\n\n{prose(inspect.getdoc(function))}")
    return entries + [f"As in [{home}](#{home.lower()}): {', '.join(names)}." for home, names in shared.items()]


def public_names() -> dict[str, object]:
    named = {name: getattr(pt, name) for name in pt.__all__ if name != "crn"}
    return named | {f"crn.{name}": getattr(pt.crn, name) for name in pt.crn.__all__}


def reference() -> str:
    def rank(name: str) -> tuple[bool, int, str]:
        """Functions, then the two classes that others inherit from, then the rest."""
        thing = named[name]
        return (
            name.startswith("crn."),
            inspect.isclass(thing) + (inspect.isclass(thing) and thing not in first),
            name.lower(),
        )

    named, first, described, blocks = public_names(), (pt.Network, pt.Result), {}, [HEADING.strip()]
    for name in sorted(named, key=rank):
        thing = named[name]
        is_result = inspect.isclass(thing) and issubclass(thing, pt.Result | Exception)
        blocks += [
            f"## {name}",
            *([] if is_result else [f"`{signature(name, thing)}`"]),
            prose(inspect.getdoc(thing) or ""),
        ]
        blocks += members(thing, described) if inspect.isclass(thing) else []
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
