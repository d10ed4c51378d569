"""AMD's target ids, such as gfx942:sramecc+:xnack-, and the GPUs that their code runs on.

Code runs only if each feature that its id names is in that state on the GPU.
"""

import re
import struct

_FEATURE = r"(xnack|sramecc)([+-])"
_ID = re.compile(
    rf"(gfx\d+(?:-\d)?-generic|gfx(?:1\d{{3}}|[6-9]\d[\da-f])|amdgcnspirv)((?:[-_:]?{_FEATURE})*)"
)
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": r"gfx9[45]\d",
    "gfx10-1-generic": r"gfx101\d",
    "gfx10-3-generic": r"gfx103\d",
    "gfx11-generic": r"gfx11[05]\d",
    "gfx11-7-generic": r"gfx117\d",
    "gfx12-generic": r"gfx120\d",
    "gfx12-5-generic": r"gfx125\d",
    "amdgcnspirv": "gfx.*",
}
# On other GPUs a feature's state depends on the card or on the kernel, so either is accepted.
_HAS_ECC = re.compile(r"gfx90[8a]|gfx9[45]\d")
_XNACK_IS_A_SETTING = re.compile(r"gfx90[068a]|gfx9[45]\d")

_HEADER = struct.Struct("<8sB9xH28xI")  # The identification, ABI version, machine and flags.
_HSA_ELF, _AMDGPU = b"\x7fELF\x02\x01\x01\x40", 224
_CODE_OBJECT_V4 = 2
_PROCESSORS = {
    0x2A: "803",
    0x2C: "900",
    0x2D: "902",
    0x2E: "904",
    0x2F: "906",
    0x30: "908",
    0x31: "909",
    0x32: "90c",
    0x3F: "90a",
    0x40: "940",
    0x4B: "941",
    0x4C: "942",
    0x4F: "950",
    0x33: "1010",
    0x34: "1011",
    0x35: "1012",
    0x42: "1013",
    0x36: "1030",
    0x37: "1031",
    0x38: "1032",
    0x39: "1033",
    0x3E: "1034",
    0x3D: "1035",
    0x45: "1036",
    0x41: "1100",
    0x46: "1101",
    0x47: "1102",
    0x44: "1103",
    0x43: "1150",
    0x4A: "1151",
    0x55: "1152",
    0x58: "1153",
    0x48: "1200",
    0x4E: "1201",
    0x49: "1250",
    0x5A: "1251",
    0x51: "9-generic",
    0x5F: "9-4-generic",
    0x52: "10-1-generic",
    0x53: "10-3-generic",
    0x54: "11-generic",
    0x62: "11-7-generic",
    0x59: "12-generic",
    0x5B: "12-5-generic",
}


def ids_in(text: str) -> set[str]:
    """Finds the ids in a bundle's entry or a file's name, and gives them their usual spelling."""
    return {
        ":".join([match[1], *sorted(map("".join, re.findall(_FEATURE, match[2])))])
        for match in _ID.finditer(text)
    }


def id_in_header(header: bytes) -> str:
    """Returns the id in the ELF flags of a code object, or nothing if they are not known."""
    if len(header) < _HEADER.size:
        return ""
    identification, version, machine, flags = _HEADER.unpack_from(header)
    if (identification, machine) != (_HSA_ELF, _AMDGPU) or flags & 0xFF not in _PROCESSORS:
        return ""
    # Each feature has two bits: unsupported, any, off or on. Older versions cannot say "any".
    bits = {"sramecc": flags >> 10 & 3, "xnack": flags >> 8 & 3}
    features = [f":{name}{'-+'[state - 2]}" for name, state in bits.items() if state > 1]
    suffix = "".join(features) if version >= _CODE_OBJECT_V4 else ""
    return f"gfx{_PROCESSORS[flags & 0xFF]}{suffix}"


def processor(target: str) -> str:
    return target.partition(":")[0]


def runs_on(target: str, gpu: str, xnack: bool = False) -> bool:
    """`xnack` says whether HSA_XNACK=1 is set."""
    name, *features = target.split(":")
    refused = ["sramecc-"] if _HAS_ECC.fullmatch(gpu) else []
    if _XNACK_IS_A_SETTING.fullmatch(gpu):
        refused.append("xnack-" if xnack else "xnack+")
    is_its_processor = re.fullmatch(_GENERIC.get(name, re.escape(name)), gpu)
    return bool(is_its_processor) and set(features).isdisjoint(refused)
