/* Stands in for cuDNN 8.9.7, and for a driver of CUDA 11.4. */
#include <stddef.h>

/* NOLINTBEGIN(readability-identifier-naming): NVIDIA's names. */
size_t cudnnGetVersion(void) { return 8907; }

int cuInit(unsigned flags) { return (int)flags; }
int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */
