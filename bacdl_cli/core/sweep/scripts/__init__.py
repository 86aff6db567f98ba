"""Scripts that run in the process of a user's own method. They import nothing from bacdl."""
