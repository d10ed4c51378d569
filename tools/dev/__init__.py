"""Tools for working on verlforge itself. Nothing that users build depends on them."""
