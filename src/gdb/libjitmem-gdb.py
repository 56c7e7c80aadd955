"""Lets GDB name the functions that a program has generated with jitmem.

GDB loads this script together with the shared library. In a static program, give GDB the command
`source` with this file's path. It asks `jitmem symbols` for the functions of the process or the
core file, and asks again whenever the process stops.
"""
import contextlib
import os
import re
import subprocess
import tempfile
from typing import Dict, List, Optional, Set, Tuple

import gdb

COMMAND = "@bindir@/jitmem"

# The root's word of features follows so many bytes and pointers; see docs/records.md.
FEATURES_BYTES, FEATURES_POINTERS, TELLS_GDB = 44, 6, 2


def is_served_by_gdb_tool() -> bool:
    """Whether the library registers its code itself, and with more than the records have."""
    try:
        root = gdb.parse_and_eval("(char *)&jitmem_records")
        features = root + FEATURES_BYTES + FEATURES_POINTERS * root.type.sizeof
        word = features.cast(gdb.lookup_type("unsigned int").pointer()).dereference()
        return bool(int(word) & TELLS_GDB)
    except gdb.error:
        return False


def has_target(kind: str) -> bool:
    return " - %s " % kind in gdb.execute("maintenance print target-stack", to_string=True)


def core_file() -> Optional[str]:
    if not has_target("core"):
        return None
    found = re.search(r"core dump file:\s*`(.*)',", gdb.execute("info target", to_string=True))
    return found.group(1) if found else None


def thread_folder() -> str:
    process, thread, _ = gdb.selected_thread().ptid
    return "/proc/%d/task/%d" % (process, thread or process)


def shared_code() -> Set[Tuple[int, int]]:
    """The mappings in which no debugger can store a breakpoint."""
    if not gdb.selected_thread() or not has_target("native"):
        return set()
    with open(thread_folder() + "/maps", "rb") as maps:
        found = re.findall(rb"^(\w+)-(\w+) r-xs ", maps.read(), re.MULTILINE)
    return {(int(low, 16), int(high, 16)) for low, high in found}


def write_symbols(path: str) -> bool:
    """Has the command write the selected inferior's functions to an ELF file."""
    words: List[str] = [COMMAND, "symbols", "--elf", path]
    memory = os.devnull
    core = core_file()
    if core:
        words += ["--core", core]
    elif has_target("native"):
        # Yama lets a debugger read its process, and not the debugger's other children.
        memory = thread_folder() + "/mem"
        words += ["-p", str(gdb.selected_inferior().pid), "--for-script"]
    else:
        return False
    try:
        with open(memory, "rb") as opened:
            subprocess.run(words, stdin=opened, stderr=subprocess.DEVNULL, check=False)
    except OSError as error:
        gdb.write("jitmem: generated code has no names: %s\n" % error, gdb.STDERR)
    return os.path.exists(path)


class Symbols:
    """The file of functions that each inferior has."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="jitmem-gdb-")
        self.paths: Dict[int, str] = {}
        self.count = 0
        self.read_only: Set[Tuple[int, int]] = set()

    def remove(self) -> None:
        path = self.paths.pop(gdb.selected_inferior().num, None)
        if path and any(file.filename == path for file in gdb.objfiles()):
            gdb.execute('remove-symbol-file "%s"' % path, to_string=True)
        if path:
            os.remove(path)

    def is_loaded(self, path: str) -> bool:
        old = self.paths.get(gdb.selected_inferior().num)
        if not old or not any(file.filename == old for file in gdb.objfiles()):
            return False
        with open(old, "rb") as first, open(path, "rb") as second:
            return first.read() == second.read()

    def mark_read_only(self, wanted: Set[Tuple[int, int]]) -> None:
        """GDB uses the processor's breakpoints in regions that it knows to be read-only."""
        if wanted == self.read_only:
            return
        gdb.execute("set mem inaccessible-by-default off")
        listed = gdb.execute("info mem", to_string=True)
        for number, low, high in re.findall(r"^(\d+)\s+\w\s+(\w+)\s+(\w+)", listed, re.MULTILINE):
            if (int(low, 16), int(high, 16)) in self.read_only - wanted:
                gdb.execute("delete mem " + number)
        for region in wanted - self.read_only:
            with contextlib.suppress(gdb.error):  # the user has a region of their own there
                gdb.execute("mem %d %d ro" % region, to_string=True)
        self.read_only = wanted

    def refresh(self) -> None:
        self.mark_read_only(shared_code())
        self.count += 1
        path = os.path.join(os.path.realpath(self.folder.name), "jitmem-%d.elf" % self.count)
        if not gdb.selected_thread() or is_served_by_gdb_tool() or not write_symbols(path):
            self.remove()
        elif self.is_loaded(path):
            os.remove(path)
        else:
            self.remove()
            self.paths[gdb.selected_inferior().num] = path
            gdb.execute('add-symbol-file "%s"' % path, to_string=True)

    def follow_stop(self, event: gdb.StopEvent) -> None:
        """A step in code that GDB knows by other means does not wait for the command."""
        is_step = not isinstance(event, (gdb.SignalEvent, gdb.BreakpointEvent))
        symbol: Optional[gdb.Symbol] = gdb.newest_frame().function() if is_step else None
        if not symbol or symbol.symtab.objfile.filename in self.paths.values():
            self.refresh()


def start() -> None:
    """GDB runs this script once for each time that the library is loaded."""
    if not hasattr(gdb, "jitmem_symbols"):
        gdb.jitmem_symbols = Symbols()
        gdb.events.stop.connect(gdb.jitmem_symbols.follow_stop)
    gdb.jitmem_symbols.refresh()


start()
