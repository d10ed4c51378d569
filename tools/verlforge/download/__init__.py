"""Hash-checked downloads of locked files."""
