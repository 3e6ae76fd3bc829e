"""From the user's names and patterns to the tensors of a forward pass."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from icon_stats._util.errors import InputError, arg, call, quoted, unknown_name

T = TypeVar("T")
Layers = str | Iterable[str] | Mapping[str, str] | None

_SYNTAX = re.compile(r"(?P<module>.+?)(?:#(?P<call>\d+))?(?P<part>(?:\[[^\[\]]+\])*)", re.DOTALL)


class Site(NamedTuple):
    """One tensor of a forward pass: which module, which call of it, which part of its output."""

    module: str
    call: int
    part: str


class RowsError(InputError):
    """A layer does not hold one set of numbers for each row."""


@dataclass(frozen=True)
class Request:
    """One entry of `layers`, and the modules that it matches."""

    text: str
    modules: tuple[str, ...]
    call: int | None = None
    part: str = ""
    exact: bool = False
    alias: str | None = None


def matches(pattern: str, name: str) -> bool:
    """Whether a name fits a pattern, where ``*`` stops at a dot and ``**`` does not.

    >>> matches("blocks.*", "blocks.0"), matches("blocks.*", "blocks.0.fc")
    (True, False)
    """
    wild = {"**": ".*", "*": "[^.]*", "?": "[^.]"}
    pieces = re.split(r"(\*\*|\*|\?)", pattern)
    return re.fullmatch("".join(wild.get(p, re.escape(p)) for p in pieces), name) is not None


def parse(layers: Layers, names: Sequence[str], default: Iterable[str]) -> list[Request]:
    """Read `layers` against a model's `names`, which begin with its input and end in its output."""
    if layers is None:
        return [Request("", tuple(default))]
    asked: list[tuple[Any, str | None]]
    if isinstance(layers, Mapping):
        asked = [(text, str(alias)) for alias, text in layers.items()]
    else:
        several = isinstance(layers, Iterable) and not isinstance(layers, str)
        asked = [(text, None) for text in (layers if several else [layers])]
    if not asked or not all(isinstance(text, str) and text for text, _ in asked):
        raise InputError(
            f"{arg('layers')} must name at least one layer, by text such as 'fc' or '0'. "
            f"{call('list_layers')} shows the names."
        )
    return [_request(text, names, alias) for text, alias in asked]


def _request(text: str, names: Sequence[str], alias: str | None) -> Request:
    found = _SYNTAX.fullmatch(text)
    name, number, part = text, None, ""
    if text not in names and found is not None:
        name, part = found["module"], re.sub("['\"]", "", found["part"])
        number = int(found["call"]) if found["call"] else None
    exact = name in names or not set("*?") & set(name)
    modules = [name] if name in names else [key for key in names[1:-1] if matches(name, key)]
    if not modules:
        error = unknown_name("module" if exact else "module that matches", name, names)
        raise InputError(f"{error} {call('list_layers')} shows every name.")
    return Request(text, tuple(modules), number, part, exact, alias)


def full_names(sites: Iterable[Site], calls: Mapping[str, int]) -> dict[Site, str]:
    """The shortest name that tells each site from the rest, such as 'relu#2' or 'lstm[0]'."""
    sites = list(sites)
    parts = Counter(site[:2] for site in sites)
    return {
        site: site.module
        + (f"#{site.call}" if calls[site.module] > 1 else "")
        + (site.part if parts[site[:2]] > 1 else "")
        for site in sites
    }


def choose(
    requests: list[Request], sites: list[Site], calls: Mapping[str, int]
) -> dict[str, tuple[Site, bool]]:
    """Each layer's site and whether it was named exactly, in the order that they were computed.

    A name must mean one tensor. A pattern takes all that it matches, under their full names.
    """
    names = full_names(sites, calls)
    chosen: dict[str, tuple[Site, bool]] = {}
    for request in requests:
        offered = [site for site in sites if site.module in request.modules]
        found = [
            site
            for site in offered
            if request.call in (None, site.call) and site.part.startswith(request.part)
        ]
        if not found:
            raise _nothing_found(request, [names[site] for site in offered], calls)
        single = request.exact or request.alias is not None
        if single and len(found) > 1:
            raise _ambiguous(request, found, names, calls)
        for site in found:
            name = request.alias or (request.text if single else names[site])
            if chosen.get(name, (site,))[0] != site:
                raise InputError(f"Two layers would be named {name!r}. Rename one.")
            chosen[name] = (site, single or chosen.get(name, (site, False))[1])
    return dict(sorted(chosen.items(), key=lambda item: sites.index(item[1][0])))


def readable(
    chosen: Mapping[str, tuple[Site, bool]], read: Callable[[str, Site], T]
) -> dict[str, T]:
    """What `read` gives of each layer. Only one that was named exactly must have values."""
    found, rowless = {}, 0
    for name, (site, exact) in chosen.items():
        try:
            found[name] = read(name, site)
        except RowsError:
            if exact or rowless == len(chosen) - 1:
                raise
            rowless += 1
    return found


def _nothing_found(request: Request, offered: list[str], calls: Mapping[str, int]) -> InputError:
    if offered:
        return InputError(f"There is no layer {request.text!r}. Found: {quoted(offered, 10)}.")
    if any(calls.get(name) for name in request.modules):
        return InputError(f"Layer {request.text!r} holds no tensor. Choose another.")
    return InputError(
        f"Module {request.text!r} never ran in the forward pass. It may be a container, be used "
        f"only in training, or have its weights used directly. {call('list_layers')} shows "
        "those that run."
    )


def _ambiguous(
    request: Request, found: list[Site], names: Mapping[Site, str], calls: Mapping[str, int]
) -> InputError:
    if not request.exact:
        cause = f"matches {len(found)} layers, but is given the one name {request.alias!r}"
    elif len({site.call for site in found}) > 1:
        cause = f"runs {calls[found[0].module]} times in one forward pass"
    else:
        cause = f"gives {len(found)} tensors"
    options = quoted((names[site] for site in found), 8)
    return InputError(f"{request.text!r} {cause}. Name the one you mean, of {options}.")
