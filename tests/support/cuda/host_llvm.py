"""Turns the LLVM module that NVVM would get into one for the CPU.

The kernel's own instructions stay as they are. What only a GPU has is defined here in terms of
`host_threads`, libdevice becomes the C library, and a check goes before each access to memory.
"""

import re

from lower.cuda.device import POINTER
from tests.support.cuda import host_threads as threads

ENTRY = "host_entry"
NAME = r'%(?:"[^"]*"|[\w.]+)'
SCALARS = {"float32": "float", "float64": "double", "int32": "i32", "int64": "i64"}
SCALARS |= {"uint32": "i32", "uint64": "i64", POINTER: "ptr"}

_SHARED = re.compile(
    r'^(@"[^"]+") = .*addrspace\(3\) global \[(\d+) x (\w+)\].*$',
    re.MULTILINE,
)
_ACCESS = re.compile(
    rf"^ *(?:{NAME} = )?(?:load|store|atomicrmw|cmpxchg) .*?"
    rf"(?P<type><\d+ x \w+>|\[\d+ x \w+\]|\{{[^{{}}]*\}}|\w+)"
    rf"(?P<stars>\*+) (?P<pointer>{NAME})(?![\w.]|, .*\*\* )"
    r"(?:.*?, align (?P<align>\d+))?.*$",
    re.MULTILINE,
)
_DECLARATION = re.compile(
    r'^declare (.+?) @"((?:llvm\.nvvm\.|__nv_)[^"]+)"\((.*)\).*$', re.MULTILINE
)


def _read(index):
    return f"%r = load i32, ptr getelementptr (i64, ptr @host_state, i32 {index})"


def _high_half(extend):
    return (
        f"%x = {extend} i64 %a to i128; %y = {extend} i64 %b to i128; %p = mul i128 %x, %y;"
        "%h = lshr i128 %p, 64; %r = trunc i128 %h to i64"
    )


# Each body leaves its result in %r. Parameters are %a, %b and so on.
_BODIES = {
    "llvm.nvvm.read.ptx.sreg.tid.x": _read(threads.THREAD),
    "llvm.nvvm.read.ptx.sreg.ctaid.x": _read(threads.BLOCK),
    "llvm.nvvm.read.ptx.sreg.ntid.x": _read(threads.THREADS),
    "llvm.nvvm.read.ptx.sreg.nctaid.x": _read(threads.BLOCKS),
    **{
        f"llvm.nvvm.read.ptx.sreg.{register}.{axis}": f"%r = add i32 0, {int(register[0] == 'n')}"
        for register in ("tid", "ctaid", "ntid", "nctaid")
        for axis in "yz"
    },
    "llvm.nvvm.barrier0": "call i64 @barrier()",
    "llvm.nvvm.bar.warp.sync": "call i64 @ballot(i64 0)",
    "llvm.nvvm.membar.gl": "",
    "llvm.nvvm.membar.cta": "",
    "llvm.nvvm.shfl.sync.i32": (
        "%mode = zext i32 %b to i64; %value = zext i32 %c to i64; %by = zext i32 %d to i64;"
        "%word = call i64 @shuffle(i64 %mode, i64 %value, i64 %by); %got = trunc i64 %word to i32;"
        "%r = insertvalue {i32, i1} {i32 0, i1 1}, i32 %got, 0"
    ),
    # Modes 0 to 3: all, any, all equal, ballot.
    "llvm.nvvm.vote.sync": (
        "%vote = zext i1 %c to i64; %ayes = call i64 @ballot(i64 %vote);"
        "%against = xor i64 %vote, 1; %noes = call i64 @ballot(i64 %against);"
        "%all = icmp eq i64 %noes, 0; %any = icmp ne i64 %ayes, 0; %none = xor i1 %any, 1;"
        "%equal = or i1 %all, %none; %is.all = icmp eq i32 %b, 0; %is.any = icmp eq i32 %b, 1;"
        "%rest = select i1 %is.any, i1 %any, i1 %equal;"
        "%flag = select i1 %is.all, i1 %all, i1 %rest;"
        "%mask = trunc i64 %ayes to i32; %pair = insertvalue {i32, i1} undef, i32 %mask, 0;"
        "%r = insertvalue {i32, i1} %pair, i1 %flag, 1"
    ),
    "llvm.nvvm.atomic.load.add.f32.p0f32": "%r = atomicrmw fadd ptr %a, float %b monotonic",
    "llvm.nvvm.atomic.load.add.f64.p0f64": "%r = atomicrmw fadd ptr %a, double %b monotonic",
    **{
        f"__nv_{letter}{op}_rn": f"%r = f{op} {kind} %a, %b"
        for letter, kind in (("f", "float"), ("d", "double"))
        for op in ("add", "sub", "mul", "div")
    },
    "__nv_mul64hi": _high_half("sext"),
    "__nv_umul64hi": _high_half("zext"),
    "__nv_half2float": "%h = bitcast i16 %a to half; %r = fpext half %h to float",
    "__nv_float2half_rn": "%h = fptrunc float %a to half; %r = bitcast half %h to i16",
    "__nv_popc": "%r = call i32 @llvm.ctpop.i32(i32 %a)",
    "__nv_popcll": "%n = call i64 @llvm.ctpop.i64(i64 %a); %r = trunc i64 %n to i32",
}

_RUNTIME = """
@host_state = external global i8
declare i64 @barrier()
declare i64 @shuffle(i64, i64, i64)
declare i64 @ballot(i64)
declare i64 @check(ptr, i64, i64)
"""


def shared_arrays(text):
    """The bytes of each shared array by name. A dynamic one has none."""
    return {name: int(count) * _bytes(kind) for name, count, kind in _SHARED.findall(text)}


def for_host(text, kernel, shared_addresses):
    """A module whose ENTRY takes the address of the kernel's arguments, 8 bytes for each."""
    text = re.sub(
        r'^(target |@"llvm.used"|!nvvm|!\d+ = .*@"|@"_ZN08NumbaEnv).*$', "", text, flags=re.M
    )
    text = re.sub(r"^.* asm .*nounroll.*$", "", _SHARED.sub("", text), flags=re.M)
    for name, address in shared_addresses.items():
        text = text.replace(name, f"inttoptr (i64 {address} to ptr)")
    text = re.sub(r" addrspace\(\d\)", "", text).replace("addrspacecast", "bitcast")
    text = re.sub(
        rf"({NAME}) = call i32 asm .*%dynamic_smem_size.*",
        lambda found: _read(threads.DYNAMIC_BYTES).replace("%r", found[1]),
        text,
    )
    text = _DECLARATION.sub(_define, _checked(text)).replace('@"llvm.nvvm.', '@"host.')
    return text + _RUNTIME + _entry(kernel)


def _bytes(kind):
    if many := re.fullmatch(r"[<\[](\d+) x (\w+)[>\]]", kind):
        return int(many[1]) * _bytes(many[2])
    return {"half": 2, "float": 4, "double": 8}.get(kind) or -(-int(kind[1:]) // 8)


def _checked(text):
    variables = set(re.findall(rf"({NAME}) = alloca ", text))
    # Fields of numba's own structs: leave them unchecked, so that they can stay in registers.
    fields = rf"({NAME}) = getelementptr inbounds \{{.*\* ({NAME}), i32 0"
    for field, base in re.findall(fields, text):
        if base in variables:
            variables.add(field)

    def check(access):
        kind, pointer = access["type"], access["pointer"]
        if pointer in variables or len(access["stars"]) > 1 or kind[0] == "{":
            return access[0]
        size = _bytes(kind)
        natural = _bytes(kind[1:-1].split()[-1]) if kind[0] == "[" else size
        alignment = access["align"] or natural
        return f"  call i64 @check(ptr {pointer}, i64 {size}, i64 {alignment})\n{access[0]}"

    return _ACCESS.sub(check, text)


def _define(declaration):
    result, name, listed = declaration.groups()
    kinds = [parameter.split()[0] for parameter in listed.split(", ") if parameter]
    parameters = ", ".join(
        f"{kind} %{letter}" for kind, letter in zip(kinds, "abcde", strict=False)
    )
    outside = ""
    if name in _BODIES:
        body = _BODIES[name].replace(";", "\n")
    elif name.startswith("__nv_"):
        plain = name.removeprefix("__nv_")
        outside = f"declare {result} @{plain}({', '.join(kinds)})\n"
        body = f"%r = call {result} @{plain}({parameters})"
    else:
        raise NotImplementedError(f"{name} has no stand-in on the host")
    end = "ret void" if result == "void" else f"ret {result} %r"
    head = f'define internal {result} @"{name}"({parameters}) alwaysinline'
    return f"{outside}{head} {{\n{body}\n{end}\n}}"


def _entry(kernel):
    kinds = [SCALARS[kind] for kind in kernel.signature]
    lines = [f"define i32 @{ENTRY}(ptr %arguments) {{"]
    for position, kind in enumerate(kinds):
        lines.append(f"%p{position} = getelementptr i64, ptr %arguments, i32 {position}")
        lines.append(f"%a{position} = load {kind}, ptr %p{position}")
    passed = ", ".join(f"{kind} %a{position}" for position, kind in enumerate(kinds))
    return "\n".join([*lines, f'call void @"{kernel.name}"({passed})', "ret i32 0", "}"])
