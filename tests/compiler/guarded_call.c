// Calls a library named `kernel` twice: on three threads with each tensor just before a page that
// faults, then on one with each just after such a page. Both calls must give the same bits.
//
// usage: guarded_call LIBRARY TENSORS RESULT
//
// TENSORS holds int64s: the numbers of constants, inputs and outputs; then for each tensor its
// code, bits, rank and extents, and unless it is an output, its elements. RESULT gets the outputs'
// elements, or with status 3 the library's error.

#include <dlfcn.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kMaxTensors = 32, kMaxRank = 8, kGuard = 1 << 16, kPoison = 0xff };

typedef struct {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} Tensor;

typedef struct {
  uint32_t size;
  int32_t threads, device;
} Options;

static FILE* result;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "guarded_call: %s\n", what);
  exit(1);
}

static void report(const char* error) {
  if (error == NULL) return;
  fputs(error, result);
  exit(3);
}

static int64_t read_number(FILE* file) {
  int64_t number = 0;
  require(fread(&number, sizeof number, 1, file) == 1, "short file");
  return number;
}

static char* guarded(size_t bytes, int at_end) {
  const size_t room = (bytes + kGuard - 1) / kGuard * kGuard;
  char* all = mmap(NULL, room + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(all != MAP_FAILED && mprotect(all + kGuard, room, PROT_READ | PROT_WRITE) == 0, "mmap");
  return memset(all + kGuard + (at_end ? room - bytes : 0), kPoison, bytes);
}

int main(int argc, char** argv) {
  static Tensor tensors[2][kMaxTensors];
  static int64_t shapes[kMaxTensors][kMaxRank];
  static size_t bytes[kMaxTensors];
  require(argc == 4, "usage: guarded_call LIBRARY TENSORS RESULT");
  mallopt(M_PERTURB, 0x100);  // The instance's memory starts as 0xff.
  void* library = dlopen(argv[1], RTLD_NOW);
  require(library != NULL, dlerror());
  const char* (*create)(const Tensor*, int32_t, const Options*, void**) =
      dlsym(library, "kernel_create");
  const char* (*run)(void*, const Tensor*, int32_t) = dlsym(library, "kernel_run");
  void (*destroy)(void*) = dlsym(library, "kernel_destroy");
  FILE* file = fopen(argv[2], "rb");
  result = fopen(argv[3], "wb");
  require(file != NULL && result != NULL, "cannot open a file");

  const int64_t constants = read_number(file);
  const int64_t given = constants + read_number(file);
  const int64_t count = given + read_number(file);
  require(count <= kMaxTensors, "too many tensors");
  for (int n = 0; n < count; ++n) {
    Tensor tensor = {.device_type = 1, .lanes = 1, .shape = shapes[n]};
    tensor.code = read_number(file);
    tensor.bits = read_number(file);
    tensor.rank = read_number(file);
    bytes[n] = tensor.bits / 8;
    for (int axis = 0; axis < tensor.rank; ++axis) bytes[n] *= shapes[n][axis] = read_number(file);
    for (int call = 0; call < 2; ++call) {
      tensor.data = guarded(bytes[n], call == 0);
      tensors[call][n] = tensor;
    }
    if (n >= given) continue;
    require(fread(tensor.data, 1, bytes[n], file) == bytes[n], "short file");
    memcpy(tensors[0][n].data, tensor.data, bytes[n]);
  }

  for (int call = 0; call < 2; ++call) {
    const Options options = {sizeof options, call == 0 ? 3 : 1, 0};
    void* instance = NULL;
    report(create(tensors[call], constants, &options, &instance));
    report(run(instance, tensors[call] + constants, count - constants));
    destroy(instance);
  }
  for (int n = given; n < count; ++n) {
    require(memcmp(tensors[0][n].data, tensors[1][n].data, bytes[n]) == 0, "the calls differ");
    fwrite(tensors[0][n].data, 1, bytes[n], result);
  }
  return fclose(result) != 0;
}
