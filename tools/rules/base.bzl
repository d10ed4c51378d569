"""Hands a plan's base image to an action."""

visibility("//...")

def files_by_label(targets):
    """Each target's files, from an attribute that maps targets to their labels in a plan."""
    return {label: target.files.to_list() for target, label in targets.items()}

def base_inputs(base, files_of):
    """Gives the `spec` of a plan's base, and its `config` and `blobs` as lists of files.

    Args:
      base: the plan's base, or None.
      files_of: the result of `files_by_label`.

    Returns:
      A struct. With no base, its lists are empty.
    """
    if not base:
        return struct(spec = None, config = [], blobs = [])
    config = files_of[base["config"]]
    blobs = [files_of[label][0] for label in base["blobs"]]
    spec = base | {"blobs": [blob.path for blob in blobs], "config": config[0].path}
    return struct(spec = spec, config = config, blobs = blobs)
