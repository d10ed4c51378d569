"""Stops a sandbox's processes at chosen system calls, on x86-64.

A seccomp listener would be simpler, but a signal makes a call that waits for one fail with EINTR.
"""

import contextlib
import ctypes
import errno
import os
import signal
import struct
from collections.abc import Callable, Collection

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.syscall.restype = ctypes.c_long
_PTRACE, _READ_MEMORY, _WRITE_MEMORY, _IO_URING_SETUP = 101, 310, 311, 425
_CONT, _GETREGS, _SETREGS, _SYSCALL, _SEIZE, _LISTEN = 7, 12, 13, 24, 0x4206, 0x4208
# PTRACE_O_TRACESYSGOOD, FORK, VFORK, CLONE, EXEC and SECCOMP, and PTRACE_O_EXITKILL.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EVENT_SECCOMP, _EVENT_STOP, _CALL_ENDED = 7, 128, signal.SIGTRAP | 0x80
_ALL_OF_THIS_THREAD = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD
_RESULT, _NUMBER, _ARGUMENTS = 10, 15, (14, 13, 12, 7, 9)  # Indexes into user_regs_struct.
_PAGE = 4096


def system_call(number: int, *arguments: int | bytes) -> int:
    words = [each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments]
    if (result := int(_LIBC.syscall(ctypes.c_long(number), *words))) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result


class Call:
    """A system call that a stopped thread is about to make."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._registers = self._read_registers()
        self.number: int = self._registers[_NUMBER]
        self.arguments: list[int] = [self._registers[index] for index in _ARGUMENTS]
        self._is_changed = False

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def text(self, index: int) -> str:
        address, found = self.arguments[index], b""
        while address and b"\0" not in found and len(found) <= _PAGE:
            start = address + len(found)
            found += self.read(start, _PAGE - start % _PAGE)  # The next page may be unmapped.
        return os.fsdecode(found.partition(b"\0")[0])

    def read(self, address: int, size: int) -> bytes:
        return self._transfer(_READ_MEMORY, address, bytes(size))

    def write(self, address: int, data: bytes) -> None:
        self._transfer(_WRITE_MEMORY, address, data)

    def replace_arguments(self, values: dict[int, int]) -> None:
        for index, value in values.items():
            self._registers[_ARGUMENTS[index]] = value
        self._is_changed = True
        self._write_registers()

    def refuse(self, code: int) -> None:
        self._registers[_NUMBER], self._registers[_RESULT] = -1, -code
        self._write_registers()

    def end(self) -> bool:
        """Says whether the call succeeded, and gives the program its own arguments back."""
        self._registers = self._read_registers()
        if self._is_changed:
            self.replace_arguments(dict(enumerate(self.arguments)))
        return bool(self._registers[_RESULT] == 0)

    def _read_registers(self) -> ctypes.Array[ctypes.c_long]:
        registers = (ctypes.c_long * 27)()
        system_call(_PTRACE, _GETREGS, self.pid, 0, ctypes.addressof(registers))
        return registers

    def _write_registers(self) -> None:
        system_call(_PTRACE, _SETREGS, self.pid, 0, ctypes.addressof(self._registers))

    def _transfer(self, direction: int, address: int, data: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(data, len(data))
        ours, theirs = (
            struct.pack("qq", at, len(data)) for at in (ctypes.addressof(buffer), address)
        )
        system_call(direction, self.pid, ours, 1, theirs, 1, 0)
        return buffer.raw


OnSuccess = Callable[[], None] | None


def attach(pid: int) -> None:
    """Traces a process and all that it starts. They are killed if the calling thread ends."""
    system_call(_PTRACE, _SEIZE, pid, 0, _OPTIONS)


def follow(on_call: Callable[[Call], OnSuccess]) -> None:
    """Runs in the thread that attached, until the last process has ended."""
    begun: dict[int, tuple[Call, Callable[[], None]]] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, _ALL_OF_THIS_THREAD)
        except ChildProcessError:
            return
        if not os.WIFSTOPPED(status):
            continue
        event, number, request, passed_on = status >> 16, os.WSTOPSIG(status), _CONT, 0
        with contextlib.suppress(ProcessLookupError):  # A stopped process can still be killed.
            if event == _EVENT_SECCOMP:
                if on_success := on_call(call := Call(pid)):
                    begun[pid], request = (call, on_success), _SYSCALL
            elif number == _CALL_ENDED:
                call, on_success = begun.pop(pid)
                if call.end():
                    on_success()
            elif event == _EVENT_STOP and number != signal.SIGTRAP:
                request = _LISTEN
            elif not event:
                passed_on = number
            system_call(_PTRACE, request, pid, 0, passed_on)


def stopping_filter(calls: Collection[int]) -> bytes:
    """A classic BPF program that stops at these calls.

    It refuses io_uring, as Docker does, and 32-bit programs, since both would get around it.
    """
    load, jump_if_equal, answer = 0x20, 0x15, 0x06
    allow, trace, missing, x86_64 = 0x7FFF0000, 0x7FF00000, 0x00050000 | errno.ENOSYS, 0xC000003E
    program = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, 2, x86_64),
        (load, 0, 0, 0),
        (jump_if_equal, 0, 1, _IO_URING_SETUP),
        (answer, 0, 0, missing),
        *((jump_if_equal, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (answer, 0, 0, allow),
        (answer, 0, 0, trace),
    ]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in program)
