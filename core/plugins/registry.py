"""Finds plugins through entry points, loads each only once it is chosen, and refuses any that is malformed."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, cast

from lanewise.core.diagnostics import did_you_mean
from lanewise.core.errors import PluginError
from lanewise.core.plugins.contract import CONTRACT_VERSION, Backend, Capabilities, Frontend, Host, Plugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

_PROTOCOLS: dict[str, type] = {"frontend": Frontend, "backend": Backend, "host": Host}

# Reentrant, because a factory may build on another plugin.
_lock = threading.RLock()
_registered: dict[tuple[str, str], Plugin] = {}
_built: dict[tuple[str, str], object] = {}
_revision = 0


def frontend(id: str) -> Frontend:
    return cast(Frontend, _instance("frontend", id))


def backend(id: str) -> Backend:
    return cast(Backend, _instance("backend", id))


def host(id: str) -> Host:
    return cast(Host, _instance("host", id))


def frontend_for(path: str | os.PathLike[str]) -> Frontend:
    """The frontend that claims the file's suffix."""
    name, frontends = os.fspath(path), plugins("frontend")
    claims = [plugin.id for plugin in frontends if name.lower().endswith(tuple(map(str.lower, plugin.suffixes)))]
    if len(claims) > 1:
        raise PluginError(f"more than one frontend claims {name}: {', '.join(claims)}")
    if not claims:
        suffixes = ", ".join(sorted(suffix for plugin in frontends for suffix in plugin.suffixes)) or "none"
        reasons = "".join(f"\n{error}" for error in broken("frontend").values())
        raise PluginError(f"no frontend reads {name}. Known suffixes: {suffixes}.{reasons}")
    return frontend(claims[0])


def plugins(kind: str) -> Sequence[Plugin]:
    """The well-formed plugins of a kind, by id. None is built."""
    return [outcome for _, outcome in _outcomes(kind) if isinstance(outcome, Plugin)]


def broken(kind: str) -> Mapping[str, PluginError]:
    """Why each id that `plugins` leaves out cannot be used."""
    return {id: outcome for id, outcome in _outcomes(kind) if isinstance(outcome, PluginError)}


def revision() -> int:
    """It changes when a plugin is withdrawn, after which its id may come to mean another."""
    return _revision


def register(plugin: Plugin) -> None:
    """Adds a plugin that has no entry point. Adding the same object again does nothing."""
    _validate(plugin, "the registered plugin")
    with _lock:
        if plugin.id in _ids(plugin.kind) and _plugin(plugin.kind, plugin.id) is not plugin:
            raise PluginError(f"duplicate {plugin.kind} `{plugin.id}`: another plugin already has this id")
        _registered[plugin.kind, plugin.id] = plugin


@contextmanager
def registered(plugin: Plugin) -> Iterator[Plugin]:
    """Registers a plugin until the end of a block."""
    global _revision
    with _lock:
        before = set(_registered)
        register(plugin)
    try:
        yield plugin
    finally:
        key = (plugin.kind, plugin.id)
        if key not in before:
            with _lock:
                del _registered[key]
                _built.pop(key, None)
                _revision += 1


@cache
def _installed() -> EntryPoints:
    from importlib.metadata import EntryPoints, entry_points

    found = entry_points()
    return EntryPoints(entry for kind in _PROTOCOLS for entry in found.select(group=f"lanewise.{kind}s"))


def _entries(kind: str) -> tuple[EntryPoint, ...]:
    if kind not in _PROTOCOLS:
        raise PluginError(f"unknown kind of plugin {kind!r}. Kinds: {', '.join(_PROTOCOLS)}.")
    return tuple(_installed().select(group=f"lanewise.{kind}s"))


def _ids(kind: str) -> list[str]:
    with _lock:
        return sorted({entry.name for entry in _entries(kind)} | {id for of, id in _registered if of == kind})


def _outcomes(kind: str) -> Iterator[tuple[str, Plugin | PluginError]]:
    for id in _ids(kind):
        try:
            yield id, _plugin(kind, id)
        except PluginError as error:
            yield id, error


def _plugin(kind: str, id: str) -> Plugin:
    if plugin := _registered.get((kind, id)):
        return plugin
    entries = [entry for entry in _entries(kind) if entry.name == id]
    if not entries:
        hint = did_you_mean(id, _ids(kind)) or ""
        raise PluginError(f"unknown {kind} `{id}`. Available: {', '.join(_ids(kind)) or 'none'}. {hint}".rstrip())
    first, *others = (_load(kind, entry) for entry in entries)
    if any(other is not first for other in others):
        places = " and ".join(sorted(entry.value for entry in entries))
        raise PluginError(f"duplicate {kind} `{id}`: it is provided by {places}; uninstall all but one")
    return first


def _load(kind: str, entry: EntryPoint) -> Plugin:
    subject = f"the {kind} `{entry.name}` ({entry.value})"
    try:
        loaded = entry.load()
    except (Exception, SystemExit) as error:
        raise PluginError(f"{subject} failed to import: {type(error).__name__}: {error}") from error
    plugin = _validate(loaded, subject)
    if (plugin.kind, plugin.id) != (kind, entry.name):
        raise PluginError(f"{subject} disagrees with its entry point: it says it is the {plugin.kind} `{plugin.id}`")
    return plugin


def _validate(plugin: object, subject: str) -> Plugin:
    if not isinstance(plugin, Plugin):
        raise PluginError(f"{subject} is not a Plugin: its type is {type(plugin).__name__}")
    if not (isinstance(plugin.kind, str) and plugin.kind in _PROTOCOLS):
        raise PluginError(f"{subject} has the unknown kind {plugin.kind!r}. Kinds: {', '.join(_PROTOCOLS)}.")
    if plugin.contract_version != CONTRACT_VERSION:
        versions = f"contract version {plugin.contract_version!r}, but this Lanewise needs version {CONTRACT_VERSION}"
        raise PluginError(f"{subject} has {versions}")
    if not (isinstance(plugin.id, str) and plugin.id):
        raise PluginError(f"{subject} needs a name as its id, not {plugin.id!r}")
    if not callable(plugin.factory):
        raise PluginError(f"{subject} has a factory that cannot be called")
    if not (isinstance(plugin.suffixes, tuple) and all(isinstance(each, str) and each for each in plugin.suffixes)):
        raise PluginError(f"{subject} needs a tuple of strings as its suffixes, not {plugin.suffixes!r}")
    return plugin


def _instance(kind: str, id: str) -> object:
    if not isinstance(id, str):
        raise PluginError(f"a {kind} is chosen by its id, not by {id!r}. Available: {', '.join(_ids(kind))}.")
    with _lock:
        if (kind, id) not in _built:
            _built[kind, id] = _build(_plugin(kind, id))
        return _built[kind, id]


def _build(plugin: Plugin) -> object:
    subject = f"the {plugin.kind} `{plugin.id}`"
    try:
        instance = plugin.factory()
        conforms = isinstance(instance, _PROTOCOLS[plugin.kind])
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"{subject} failed to start: {type(error).__name__}: {error}") from error
    if not conforms or isinstance(instance, type):
        raise PluginError(f"{subject} has a factory that built {type(instance).__name__}, which is no {plugin.kind}")
    if plugin.kind == "backend" and not isinstance(cast(Backend, instance).capabilities, Capabilities):
        raise PluginError(f"{subject} must state its capabilities as a Capabilities object")
    return instance
