"""The files of a generated npm package."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files

from lanewise.core.errors import PluginError
from lanewise.core.plugins.contract import Export
from lanewise.hosts.typescript.modules import RUNTIME_FOLDER, code, declarations
from lanewise.hosts.typescript.names import package_name
from lanewise.hosts.wording import DESCRIPTION


class TypeScriptHost:
    def package(self, name: str, exports: Sequence[Export]) -> Mapping[str, bytes]:
        for export in exports:
            if (backend := export.artifacts.backend) != "wgsl":
                raise PluginError(f"a TypeScript package runs on WebGPU, and not on {backend}: use --backend wgsl")
        texts = {
            "package.json": json.dumps(_manifest(name), indent=2) + "\n",
            "index.js": code(exports),
            "index.d.ts": declarations(exports),
        }
        for file in files(__package__).joinpath("support").iterdir():
            if file.name.endswith((".js", ".d.ts")):
                texts[f"{RUNTIME_FOLDER}/{file.name}"] = file.read_text("utf-8")
        return {path: text.encode() for path, text in sorted(texts.items())}


def _manifest(name: str) -> dict[str, object]:
    def module(stem: str) -> dict[str, str]:
        return {"types": f"./{stem}.d.ts", "default": f"./{stem}.js"}

    return {
        "name": package_name(name),
        "version": "0.1.0",
        "description": DESCRIPTION,
        "type": "module",
        "main": "./index.js",
        "types": "./index.d.ts",
        "exports": {".": module("index"), "./runtime": module(f"{RUNTIME_FOLDER}/api")},
        "files": ["index.js", "index.d.ts", RUNTIME_FOLDER],
        "sideEffects": False,
    }
