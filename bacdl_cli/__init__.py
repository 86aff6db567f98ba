"""Cluster samples described by several views when many samples lack some of them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bacdl_cli.core.model.estimator import BACDL

__version__ = "0.4.0"
__all__ = ["BACDL"]


def __getattr__(name: str) -> Any:
    """Import the estimator on first use, so that the command starts without scikit-learn."""
    if name != "BACDL":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bacdl_cli.core.model.estimator import BACDL

    return BACDL
