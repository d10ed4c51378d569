"""Reads a team's own requirements: requirements.txt, pyproject.toml, uv.lock and pylock.toml."""
