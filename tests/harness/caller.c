// Calls a library that was exported with --name kernel, as a user's program would.
//
// usage: caller TIMED CONSTANTS (FILE CODE BITS RANK EXTENT...)...
//
// The tensors are raw files: the constants, the other inputs, then one output, which is rewritten.
// Prints the median seconds of a call if TIMED is 1, and else 0.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "kernel.h"

enum { kMaxTensors = 16, kMaxRank = 8, kTimedCalls = 501 };

static void check(const char* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", error);
  exit(1);
}

static void transfer(const char* path, const char* mode, void* data, size_t bytes) {
  FILE* file = fopen(path, mode);
  if (file == NULL) check(path);
  const size_t done = *mode == 'r' ? fread(data, 1, bytes, file) : fwrite(data, 1, bytes, file);
  if (done != bytes || fclose(file) != 0) check(path);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  static DLTensor tensors[kMaxTensors];
  static int64_t shapes[kMaxTensors][kMaxRank];
  const int timed = atoi(argv[1]);
  const int constants = atoi(argv[2]);
  int count = 0;
  const char* path = NULL;
  size_t bytes = 0;
  for (char** word = argv + 3; word < argv + argc; ++count) {
    DLTensor* tensor = &tensors[count];
    path = *word++;
    tensor->device.device_type = kDLCPU;
    tensor->dtype.code = atoi(*word++);
    tensor->dtype.bits = atoi(*word++);
    tensor->dtype.lanes = 1;
    tensor->ndim = atoi(*word++);
    tensor->shape = shapes[count];
    bytes = tensor->dtype.bits / 8;
    for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= tensor->shape[axis] = atol(*word++);
    if (posix_memalign(&tensor->data, 64, bytes) != 0) check("out of memory");
    transfer(path, "rb", tensor->data, bytes);
  }

  kernel_instance* instance = NULL;
  check(kernel_create(tensors, constants, NULL, &instance));
  static double seconds[kTimedCalls];
  for (int call = 0; call < (timed ? kTimedCalls : 1); ++call) {
    const double start = now();
    check(kernel_run(instance, tensors + constants, count - constants));
    seconds[call] = now() - start;
  }
  kernel_destroy(instance);

  transfer(path, "wb", tensors[count - 1].data, bytes);
  qsort(seconds, kTimedCalls, sizeof(double), compare);
  printf("%g\n", seconds[kTimedCalls / 2]);
  return 0;
}
