"""What every layer uses: errors, wording, progress, limits, atomic writes and threads."""
