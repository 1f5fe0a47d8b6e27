// The least that a CUDA program does: it loads the driver and makes a context on the first card.
#include <dlfcn.h>

#include <cstdio>

namespace {

template <class... Arguments>
bool call(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  return function != nullptr && function(arguments...) == 0;
}

}  // namespace

int main() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  int device = 0;
  void* context = nullptr;
  if (driver && call(driver, "cuInit", 0U) && call(driver, "cuDeviceGet", &device, 0) &&
      call(driver, "cuDevicePrimaryCtxRetain", &context, device))
    return 0;
  std::fputs("bare_context: there is no CUDA driver or no card\n", stderr);
  return 1;
}
