"""The YAML files that users write, and the build plan that follows from them."""
