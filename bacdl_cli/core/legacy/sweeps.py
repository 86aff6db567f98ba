"""The record of a sweep of format 1 as today's."""

from typing import Any


def sweep_from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It had one data set, and only the built-in methods."""
    only = {"fold": None, "classes": None, "labels_digest": None, "error": None} | manifest["input"]
    return manifest | {"datasets": [only], "methods": [], "warnings": []}
