"""An exported library as its users' tools see it."""

import ctypes
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness.cases import Case
from harness.command import ROOT
from harness.references import mismatch, pose
from harness.steps import call_from_c, matmul, write

LAYER = Case(
    "layer", ROOT / "tests/bench/kernels/products.hone", "linear_gelu", {"M": 37, "N": 131, "K": 67}
)
BOTH = """
#include <stdio.h>
#include "first.h"
#include "second.h"
#include "first.h"

int main(void) {
  first_instance* one = NULL;
  second_instance* two = NULL;
  HoneOptions options = {sizeof(HoneOptions), 3, 0};
  if (first_create(NULL, 0, &options, &one) || second_create(NULL, 0, NULL, &two)) return 1;
  puts(first_describe());
  puts("@");
  puts(second_describe());
  first_destroy(one);
  second_destroy(two);
  return 0;
}
"""
# Prints how many requests for memory kernel_create makes, and how many kernel_run does.
COUNTING = """
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include "kernel.h"

static _Atomic int count;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
void* malloc(size_t size) { return ++count, __libc_malloc(size); }
void* calloc(size_t n, size_t size) { return ++count, __libc_calloc(n, size); }
void* aligned_alloc(size_t unit, size_t size) { return ++count, __libc_memalign(unit, size); }
void* mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  return ++count, (void*)syscall(SYS_mmap, at, size, protection, flags, file, offset);
}

int main(void) {
  static float data[3][200 * 200];
  DLTensor tensors[3];
  int64_t shape[] = {200, 200};
  for (int n = 0; n < 3; ++n) {
    tensors[n] = (DLTensor){data[n], {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
  }
  kernel_instance* instance = NULL;
  if (kernel_create(NULL, 0, NULL, &instance)) return 1;
  const int created = count;
  for (int n = 0; n < 3; ++n) {
    if (kernel_run(instance, tensors, 3)) return 1;
  }
  printf("%d %d", created, count - created);
  return 0;
}
"""


def output_of(*words):
    return subprocess.check_output(words, text=True)


def test_a_c_program_calls_it_with_constants_and_no_server(fresh, cc):
    fresh.text("export", *LAYER.workload, "--name", "kernel", "-o", "out")
    fresh.text("stop")
    problem = pose(LAYER)
    assert mismatch(call_from_c(cc, "out", problem)[0], problem.expected) is None


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++17"]])
def test_two_libraries_serve_one_program(hone, cc, language):
    hone.text("export", *matmul(11, 12, 13).workload, "--name", "first")
    hone.text("export", *matmul(211, 212, 213).workload, "--name", "second")
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    linking = ["-L.", "-lfirst", "-lsecond", "-Wl,-rpath,$ORIGIN"]
    output_of(cc, *language, *strict, write("both.c", BOTH), "-o", "both", *linking)
    first, second = map(json.loads, output_of("./both").split("@"))
    assert "[11, 13]" in str(first)
    assert "[211, 213]" in str(second)


def test_it_exports_only_its_own_names_and_needs_only_the_c_library(hone):
    hone.text("export", *LAYER.workload, "--name", "layer")
    defined = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", "liblayer.so")
    assert defined.split() == [
        f"layer_{verb}" for verb in ("clone", "create", "describe", "destroy", "run")
    ]
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", "liblayer.so"))
    assert "libc.so.6" in needed
    assert set(needed) <= {"libc.so.6", "libm.so.6"}


def test_exporting_again_gives_the_same_bytes(hone):
    for folder in ("one", "two"):
        hone.text("export", *LAYER.workload, "--name", "layer", "-o", folder)
        hone.text("stop")
    assert Path("one/liblayer.so").read_bytes() == Path("two/liblayer.so").read_bytes()


def test_exporting_over_a_loaded_library_leaves_it_intact(hone):
    hone.text("export", *matmul(11, 12, 13).workload, "--name", "live")
    describe = ctypes.CDLL("./liblive.so").live_describe
    describe.restype = ctypes.c_char_p
    before = describe()
    hone.text("export", *LAYER.workload, "--name", "live")
    assert describe() == before
    assert before not in Path("liblive.so").read_bytes()


def test_run_allocates_nothing(hone, cc):
    hone.text("export", *matmul(200, 200, 200).workload, "--threads", 2, "--name", "kernel")
    linking = ["-L.", "-lkernel", "-Wl,-rpath,$ORIGIN"]
    output_of(cc, write("counting.c", COUNTING), "-o", "counting", *linking)
    in_create, in_run = map(int, output_of("./counting").split())
    assert in_create > 0
    assert in_run == 0


def test_tuning_suggests_a_name_that_does_not_hide_the_c_librarys(hone):
    source = write("f.hone", "kernel features(X: f32[4]) -> (Y: f32[4]) { Y[i] = X[i] }")
    assert hone.attempt("export", source, "--name", "features").returncode == 2
    output_of(*shlex.split(hone.text("tune", source, "--trials", 1).splitlines()[-1]))
    assert Path("out/features_kernel.h").exists()
