"""Notes and warnings that other code must recognise."""

from collections.abc import Iterable
from typing import Literal, Self

Code = Literal["no-structure", "by-position", "gaps", "unseen"]
NO_STRUCTURE = "no clear structure"
"""The first words of that warning, by which it is known in a saved run."""


class Notice(str):
    """A message with a code, so that nothing depends on its wording."""

    code: Code

    def __new__(cls, code: Code, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.code = code
        return notice

    def __getnewargs__(self) -> tuple[Code, str]:  # type: ignore[override]
        return self.code, str(self)


def with_code(code: Code, messages: Iterable[str]) -> list[str]:
    """The messages that have this code."""
    return [message for message in messages if isinstance(message, Notice) and message.code == code]
