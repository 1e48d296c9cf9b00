// Squares a matrix with a kernel that the build has exported.
#include <stdio.h>

#include "matmul.h"

int main(void) {
  float a[] = {1, 2, 3, 4};
  float c[4];
  int64_t shape[] = {2, 2};
  const DLTensor input = {
      .data = a, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  DLTensor tensors[] = {input, input, input};
  tensors[2].data = c;

  matmul_instance* instance;
  const char* error = matmul_create(NULL, 0, NULL, &instance);
  if (error == NULL) error = matmul_run(instance, tensors, 3);
  if (error == NULL) {
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  } else {
    fprintf(stderr, "%s\n", error);
  }
  matmul_destroy(instance);
  return error != NULL;
}
