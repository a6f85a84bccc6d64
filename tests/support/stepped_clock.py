"""A wall clock that a test can step, for the processes that are given its `env`.

libfaketime would do, but Debian's makes Python's `time.sleep` raise.
"""

import struct
import subprocess

from tests.support.programs import needed

_SOURCE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile long long *offset;
static int (*real)(clockid_t, struct timespec *);

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!offset) {
        real = dlsym(RTLD_NEXT, "clock_gettime");
        int file = open(OFFSET_FILE, O_RDONLY);
        offset = mmap(0, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
        close(file);
    }
    int failed = real(clock, time);
    if (!failed && clock == CLOCK_REALTIME && offset != MAP_FAILED) time->tv_sec += *offset;
    return failed;
}
"""


class SteppedClock:
    def __init__(self, folder):
        self._offset, library = folder / "offset", folder / "clock.so"
        self._offset.write_bytes(bytes(8))
        flags = ["-shared", "-fPIC", f'-DOFFSET_FILE="{self._offset}"', "-o", library]
        subprocess.run([needed("gcc"), *flags, "-xc", "-"], input=_SOURCE, text=True, check=True)
        self.env = {"LD_PRELOAD": str(library)}

    def set_ahead(self, seconds):
        with self._offset.open("r+b") as offset:
            offset.write(struct.pack("q", seconds))
