"""Tells Bazel's scheduler how much memory an action needs."""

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

_SIZES = {1: _gb_1, 2: _gb_2, 3: _gb_3, 4: _gb_4, 6: _gb_6, 7: _gb_7, 8: _gb_8, 12: _gb_12, 16: _gb_16, 32: _gb_32}

def reserving(memory_mb):
    """A `resource_set` of one core and at least this much memory, up to 32 GB."""
    enough = [gigabytes for gigabytes in _SIZES if gigabytes * 1024 >= memory_mb]
    return _SIZES[min(enough + [32])]
