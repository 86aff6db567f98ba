"""The default method: starts of several kinds, and their consensus by the nine updates of BACDL."""
