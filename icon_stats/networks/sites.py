"""From the user's names and patterns to the tensors of a forward pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats.networks._torch import torch
from icon_stats.networks.network import Network

Layers = str | Iterable[str] | Mapping[str, str] | None

_SYNTAX = re.compile(r"(?P<module>.+?)(?:#(?P<call>\d+))?(?P<part>(?:\[[^\[\]]+\])*)", re.DOTALL)


class Site(NamedTuple):
    """One tensor of a forward pass: which module, which call of it, which part of its output."""

    module: str
    call: int
    part: str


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


def parse(layers: Layers, network: Network) -> list[Request]:
    """Read `layers`, refusing a name that the model lacks."""
    if layers is None:
        return [Request("", (*_main_modules(network), network.output))]
    return [_request(text, network, alias) for text, alias in asked_for(layers)]


def asked_for(layers: Layers) -> list[tuple[str, str | None]]:
    """Each name or pattern in `layers`, with the user's own name for it if there is one."""
    asked: list[tuple[str, str | None]]
    if layers is None:
        return []
    if isinstance(layers, Mapping):
        asked = [(text, str(alias)) for alias, text in layers.items()]
    else:
        several = isinstance(layers, Iterable) and not isinstance(layers, str)
        asked = [(text, None) for text in (layers if several else [cast(str, layers)])]
    if not asked:
        raise InputError("layers is empty. Name a layer; list_layers(model, data) shows them.")
    for text, _ in asked:
        if not isinstance(text, str) or not text:
            raise InputError(
                f"A layer is named by text, such as 'fc' or '0', not by {type(text).__name__} "
                f"{str(text)[:40]!r}. list_layers(model, data) shows the names."
            )
    return asked


def _main_modules(network: Network, prefix: str = "") -> list[str]:
    """The model's children; a container, which never runs itself, gives its members."""
    names = []
    for name, module in network.modules.items():
        if module is not None and matches(f"{prefix}*", name) and network.can_hook(name):
            container = isinstance(module, torch.nn.ModuleList | torch.nn.ModuleDict)
            names += _main_modules(network, f"{name}.") if container else [name]
    return names


def _request(text: str, network: Network, alias: str | None) -> Request:
    found = _SYNTAX.fullmatch(text)
    if text in network.modules or found is None:
        name, call, part = text, None, ""
    else:
        name, part = found["module"], re.sub("['\"]", "", found["part"])
        call = int(found["call"]) if found["call"] else None

    exact = name in network.modules or not set("*?") & set(name)
    if exact:
        modules = [name] if name in network.modules else []
    else:
        inner = (key for key, module in network.modules.items() if module is not None)
        modules = [key for key in inner if matches(name, key)]
    if not modules:
        error = unknown_name("module" if exact else "module that matches", name, network.modules)
        raise InputError(f"{error} list_layers(model, data) shows every name.")
    for module in modules:
        if not network.can_hook(module):
            raise InputError(
                f"Module {module!r} is TorchScript, whose inner layers cannot be observed: only "
                f"{network.input!r} and {network.output!r} can. Use the model as it was before "
                "torch.jit, or save it with torch.export."
            )
    return Request(text, tuple(modules), call, part, exact, alias)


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
    requests: list[Request], sites: list[Site], calls: Mapping[str, int], notes: Notes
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
        silent = [name for name in request.modules if all(s.module != name for s in offered)]
        if silent and request.text:
            notes.warn(
                f"Left out of {request.text!r}, as they did not run or gave no tensor: "
                f"{quoted(silent)}."
            )
        for site in found:
            name = request.alias or (request.text if single else names[site])
            if chosen.get(name, (site,))[0] != site:
                raise InputError(f"Two layers would be named {name!r}. Rename one.")
            chosen[name] = (site, single or chosen.get(name, (site, False))[1])
    return dict(sorted(chosen.items(), key=lambda item: sites.index(item[1][0])))


def _nothing_found(request: Request, offered: list[str], calls: Mapping[str, int]) -> InputError:
    if offered:
        return InputError(f"There is no layer {request.text!r}. Found: {quoted(offered, 10)}.")
    if any(calls.get(name) for name in request.modules):
        return InputError(f"Layer {request.text!r} holds no tensor. Choose another.")
    return InputError(
        f"Module {request.text!r} never ran in the forward pass. It may be a container, be used "
        "only in training, or have its weights used directly. list_layers(model, data) shows "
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
