"""Folders that bacdl shares with the user, where it removes or replaces only what it can prove that it wrote."""
