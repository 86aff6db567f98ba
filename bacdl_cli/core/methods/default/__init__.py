"""The default method: candidate starts, the choice among them, and the nine updates."""
