"""What kind of machine lies at the other end of a link."""

import re
from collections import defaultdict
from dataclasses import dataclass

# By ELF's class and machine.
_ELF_ABIS = {
    (2, 183): "aarch64",
    (1, 40): "arm",
    (2, 62): "x86_64",
    (1, 3): "i686",
    (2, 243): "riscv64",
}
_ANDROID_ABIS = {"arm64-v8a": "aarch64", "armeabi-v7a": "arm", "armeabi": "arm", "x86": "i686"}

# Android's shell and busybox's have few tools, so this keeps to the shell's own where it can.
DESCRIBE = r"""
exec 2>/dev/null
if [ -n "$(getprop ro.build.version.sdk)" ]; then
    echo "api $(getprop ro.build.version.sdk)"
    echo "model $(getprop ro.product.manufacturer) $(getprop ro.product.model)"
    echo "build $(getprop ro.build.fingerprint)"
    echo "abis $(getprop ro.product.cpu.abilist)"
fi
[ -e /proc/device-tree/model ] && echo "model $(cat /proc/device-tree/model)"
echo "kernel $(uname -snrm)"
echo "system $(. /etc/os-release && echo "$PRETTY_NAME")"
echo "cores $(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc || grep -c ^processor /proc/cpuinfo)"
while read -r name size unit; do echo "$name $size"; done </proc/meminfo
echo "shell" $(od -An -tu1 -N20 "$(command -v sh)")
for place in /vendor/lib64 /vendor/lib /vendor/lib64/egl /vendor/lib/egl \
        /usr/lib64 /usr/lib /usr/lib/*-linux-*; do
    for file in "$place"/libOpenCL.so "$place"/libOpenCL.so.1 "$place"/libGLES_mali.so \
            "$place"/lib[Mm]ali.so* "$place"/libPVROCL.so; do
        [ -e "$file" ] && echo "driver" $(od -An -tu1 -N20 "$file") && break
    done
done
for name in cc gcc clang; do command -v $name >/dev/null && echo "compiler $name"; done
"""


@dataclass(frozen=True)
class Machine:
    model: str
    build: str
    abis: tuple[str, ...]
    """Those that it may run, such as aarch64 or arm. Those with an OpenCL library come first."""
    cores: int
    free_bytes: int
    android: int = 0
    """The API level, if it is a phone."""
    compiler: str = ""

    def __str__(self) -> str:
        return f"{self.model}, {self.build}"


def facts_in(text: str) -> defaultdict[str, list[str]]:
    """For each first word of a line, the rests of those lines."""
    facts = defaultdict(list)
    for line in text.split("\n"):
        key, _, value = line.partition(" ")
        if value := value.strip(" \0\r"):
            facts[key].append(value)
    return facts


def described(text: str) -> Machine:
    """From what `DESCRIBE` printed. What is missing there is empty or 0."""
    facts = facts_in(text)

    def first(key: str) -> str:
        return next(iter(facts[key]), "")

    def number(key: str) -> int:
        return int(first(key)) if first(key).isdecimal() else 0

    system, host, release, processor = (*first("kernel").split(), "", "", "", "")[:4]
    if number("api"):
        abis = [_ANDROID_ABIS.get(abi, abi) for abi in first("abis").split(",")]
    else:
        # A 64-bit kernel may have a 32-bit user space.
        abis = [elf_abi(first("shell")), re.sub(r"^arm(v.*)", "arm", processor)]
    drivers = list(map(elf_abi, facts["driver"]))
    ranked = sorted(filter(None, dict.fromkeys(abis + drivers)), key=lambda abi: abi not in drivers)
    return Machine(
        first("model") or host,
        first("build") or f"{first('system')} ({system} {release})".strip(),
        tuple(ranked),
        max(1, number("cores")),
        (number("MemAvailable:") or number("MemFree:")) << 10,
        number("api"),
        first("compiler"),
    )


def elf_abi(header: str) -> str:
    """From the first bytes of a file, as `od -An -tu1 -N20` prints them."""
    values = [int(word) for word in header.split() if word.isdecimal()]
    return _ELF_ABIS.get((values[4], values[18]), "") if len(values) == 20 else ""
