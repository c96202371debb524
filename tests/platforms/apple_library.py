"""Stand-ins for what only Apple's C library has."""

import ctypes

M1_PRO = {
    "machdep.cpu.brand_string": "Apple M1 Pro",
    "hw.cpufamily": 0x1B588BB3,
    "hw.nperflevels": 2,
    "hw.perflevel0.name": "Performance",
    "hw.perflevel0.logicalcpu": 8,
    "hw.perflevel0.cpusperl2": 4,
    "hw.perflevel0.l1dcachesize": 128 << 10,
    "hw.perflevel0.l2cachesize": 12 << 20,
    "hw.perflevel1.name": "Efficiency",
    "hw.perflevel1.logicalcpu": 2,
    "hw.cachelinesize": 128,
    "hw.l1dcachesize": 64 << 10,
    "hw.l2cachesize": 4 << 20,
}
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t


def sysctl_of(values):
    @ctypes.CFUNCTYPE(
        ctypes.c_int, ctypes.c_char_p, _POINTER, ctypes.POINTER(_SIZE), _POINTER, _SIZE
    )
    def sysctlbyname(name, result, size, new, new_size):
        if (value := values.get(name.decode())) is None:
            return -1
        data = value.encode() + b"\0" if isinstance(value, str) else value.to_bytes(4, "little")
        ctypes.memmove(result, data, len(data))
        size[0] = len(data)
        return 0

    return sysctlbyname


@ctypes.CFUNCTYPE(None, _POINTER, _SIZE)
def sys_icache_invalidate(start, size):
    pass  # Linux has seen to it
