// For LD_PRELOAD, so that a test can set up the card and the libraries of another process.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <sstream>

#include "card.hpp"

namespace {

// EMULATED_CARD is the driver's version, the number of cards and their compute capability.
__attribute__((constructor)) void set_up_card() {
  backplane::emulator::Card& card = backplane::emulator::card();
  if (const char* text = std::getenv("EMULATED_CARD"))
    std::istringstream(text) >> card.driver_version >> card.count >> card.compute_capability;
}

}  // namespace

// No library is found whose name has EMULATED_ABSENCE in it.
extern "C" void* dlopen(const char* file, int mode) noexcept {
  static const auto real = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"));
  const char* absent = std::getenv("EMULATED_ABSENCE");
  return real(file && absent && std::strstr(file, absent) ? "libabsent.so" : file, mode);
}
