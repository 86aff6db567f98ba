"""The sweep's page imports the evidence for k from here."""

from bacdl_cli.core.report.sections.choice import choice_section

__all__ = ["choice_section"]
