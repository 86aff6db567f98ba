"""Users' own methods. Their code runs in processes of its own, and never in bacdl's."""
