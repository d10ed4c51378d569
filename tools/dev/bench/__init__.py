"""Times verlforge and Dockerfiles at the same work."""
