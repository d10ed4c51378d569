"""Tells Bazel's scheduler what an action needs."""

visibility("//...")

# Bazel 7 takes an action's resources only from a top-level function, which gets no argument of
# ours. Hence one function per size.

def _gb_1(_os, _input_count):
    return {"memory": 1 * 1024}

def _gb_2(_os, _input_count):
    return {"memory": 2 * 1024}

def _gb_3(_os, _input_count):
    return {"memory": 3 * 1024}

def _gb_4(_os, _input_count):
    return {"memory": 4 * 1024}

def _gb_6(_os, _input_count):
    return {"memory": 6 * 1024}

def _gb_7(_os, _input_count):
    return {"memory": 7 * 1024}

def _gb_8(_os, _input_count):
    return {"memory": 8 * 1024}

def _gb_12(_os, _input_count):
    return {"memory": 12 * 1024}

def _gb_16(_os, _input_count):
    return {"memory": 16 * 1024}

def _gb_32(_os, _input_count):
    return {"memory": 32 * 1024}

def _jobs_2(_os, _input_count):
    return {"cpu": 2, "memory": 2 * 1024}

def _jobs_4(_os, _input_count):
    return {"cpu": 4, "memory": 4 * 1024}

def _jobs_8(_os, _input_count):
    return {"cpu": 8, "memory": 8 * 1024}

def _jobs_16(_os, _input_count):
    return {"cpu": 16, "memory": 16 * 1024}

_JOBS = {2: _jobs_2, 4: _jobs_4, 8: _jobs_8, 16: _jobs_16}
_SIZES = {1: _gb_1, 2: _gb_2, 3: _gb_3, 4: _gb_4, 6: _gb_6, 7: _gb_7, 8: _gb_8, 12: _gb_12, 16: _gb_16, 32: _gb_32}

def reserving(memory_mb, jobs):
    """Gives a `resource_set`.

    Args:
      memory_mb: what a single job needs, up to 32 GB.
      jobs: up to 16. Several get a core and 1 GB each.

    Returns:
      The function.
    """
    if jobs > 1:
        return _JOBS[min([count for count in _JOBS if count >= jobs])]
    enough = [gigabytes for gigabytes in _SIZES if gigabytes * 1024 >= memory_mb]
    return _SIZES[min(enough + [32])]
