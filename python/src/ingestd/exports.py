"""An export, unpacked into a folder."""

from __future__ import annotations

import json
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .transport import IncompleteError, Transport

_MANIFEST = "manifest.json"


def download(transport: Transport, machine: str, folder: Path, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The manifest is written last, so a folder that has one is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    if earlier := [*folder.glob(_MANIFEST), *folder.glob("*.parquet")]:
        raise FileExistsError(f"{folder} has {earlier[0].name} already: choose another folder, or empty this one")
    with tempfile.TemporaryFile(dir=folder) as bundle:
        with transport.get("export", machine, **parameters) as response:
            shutil.copyfileobj(response, bundle)
        try:
            with zipfile.ZipFile(bundle) as members:
                members.extractall(folder)
        except zipfile.BadZipFile as cause:
            raise IncompleteError(f"the export from {transport.url} broke off: {cause}") from cause
    return dict(json.loads((folder / _MANIFEST).read_text(encoding="utf-8")))
