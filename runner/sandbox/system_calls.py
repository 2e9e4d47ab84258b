"""A seccomp filter that refuses the system calls by which a sandbox's limits could be evaded."""

import errno
import platform
import struct

# For each machine: the kernel's name for it, and the position of its numbers in the pairs below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_REFUSED = {
    # These hold memory that belongs to no process and no disk, so nothing would count it.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "io_uring_setup": (425, 425),
    # These reach the user's kernel keyring, which no namespace hides.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # A filter cannot read this one's flags. The C library falls back on `clone`.
    "clone3": (435, 435),
}
# In a user namespace of its own, a process could mount a disk of any size.
_MAY_MAKE_NAMESPACES = {"unshare": (272, 97), "clone": (56, 220)}
_NEW_USER_NAMESPACE = 0x10000000
_FIRST_X32_CALL = 0x40000000  # x86-64 has a second set of numbers for the same calls.

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16  # Offsets in the kernel's `seccomp_data`.
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def call_filter() -> bytes:
    """Returns a BPF program, or nothing for another kind of machine, where no shell is offered."""
    if platform.machine() not in _MACHINES:
        return b""
    # A step is (operation, steps to skip if true, steps to skip if false, value).
    machine, column = _MACHINES[platform.machine()]
    missing = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    steps = [(_LOAD, 0, 0, _MACHINE), (_IF_EQUAL, 1, 0, machine), missing]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), missing]
    for numbers in _REFUSED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[column]), missing]
    for numbers in _MAY_MAKE_NAMESPACES.values():
        steps += [
            (_IF_EQUAL, 0, 4, numbers[column]),
            (_LOAD, 0, 0, _FIRST_ARGUMENT),
            (_IF_ANY_BIT, 0, 1, _NEW_USER_NAMESPACE),
            (_RETURN, 0, 0, _FAIL | errno.EPERM),
            (_RETURN, 0, 0, _ALLOW),
        ]
    steps.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *step) for step in steps)
