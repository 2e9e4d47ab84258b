"""What the keeper of a shell does while it still has the right to: mounts and namespaces.

Like the keeper, it runs inside the sandbox, with no evalq to import.
"""

# ruff: noqa: PTH103, PTH115, PTH123
import ctypes
import os
import resource
import signal

MOST_TASKS = 96  # Processes and threads.
_MOST_OPEN_FILES = 512
_FILES_PER_MB = 256  # An empty file takes no room on a disk, but does take the kernel's memory.

_NEW_MOUNTS, _NEW_PROCESS_IDS = 0x20000, 0x20000000
_NO_SETUID, _NO_DEVICES = 2, 4
_SET_DUMPABLE, _CAPABILITIES_VERSION = 4, 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


def _mount(kind: str, path: str, options: str, flags: int = _NO_SETUID | _NO_DEVICES) -> None:
    _call("mount", kind.encode(), path.encode(), kind.encode(), flags, options.encode())


def own_mounts() -> None:
    """From now on, what this process mounts is seen only by itself and its children."""
    _call("unshare", _NEW_MOUNTS)


def mount_disks(sizes_mb: dict[str, int], user: int) -> None:
    os.umask(0)
    for path, size in sorted(sizes_mb.items()):
        os.makedirs(path, exist_ok=True)
        limits = f"size={size}m,nr_inodes={size * _FILES_PER_MB}"
        _mount("tmpfs", path, f"{limits},mode=777,uid={user},gid={user}")
    os.umask(0o022)


def limit_terminals() -> None:
    """The machine has only a few thousand terminals for all of its users."""
    _mount("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=620,max=16", _NO_SETUID)


def hide_from_children(user: int) -> int:
    """Puts all later children in a namespace where they can neither see nor signal the rest.

    Returns the id of that namespace's first process, which adopts its orphans.
    """
    _call("unshare", _NEW_MOUNTS | _NEW_PROCESS_IDS)
    ready, say_ready = os.pipe()
    if not (first := os.fork()):
        outer_id = os.readlink("/proc/self")
        _mount("proc", "/proc", "")
        # Each process gets an id in both namespaces. With the two counters level it gets the same
        # one, so that a check can use a pid file.
        with open("/proc/sys/kernel/ns_last_pid", "w") as counter:
            counter.write(outer_id)
        give_up_rights(user)
        os.write(say_ready, b"+")
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then clears up after orphans.
        os.closerange(0, _MOST_OPEN_FILES)
        os.execve("/bin/sleep", ["init", "infinity"], {})
    os.close(say_ready)
    if not os.read(ready, 1):
        os._exit(1)  # The child has already said why.
    os.close(ready)
    return first


def give_up_rights(user: int) -> None:
    if os.getuid() != user:  # Root starts the sandbox as root, but no limit would apply to it.
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)())
    _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)  # Or a process of this user could edit our memory.


def set_limits(most_tasks: int, memory_mb: int) -> None:
    for kind, most in (
        (resource.RLIMIT_NPROC, most_tasks),
        (resource.RLIMIT_DATA, memory_mb << 20),
        (resource.RLIMIT_NOFILE, _MOST_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (most, most))


def be_killed_first() -> None:
    """If the machine itself runs out of memory, the kernel should end a sandbox's processes."""
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
