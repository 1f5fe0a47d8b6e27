// A few bytes may rightly declare a grid or a tensor as large as the machine. A program that links this runs
// on a tiny one, so whatever large is still allocated, or slow, has escaped the checks.
#include <unistd.h>

#include "abuse/targets.hpp"

// The C library's other name for it, which only some of its headers declare.
// NOLINTNEXTLINE(readability-identifier-naming,readability-redundant-declaration)
extern "C" long __sysconf(int name);

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" long sysconf(int name) noexcept {
  return name == _SC_PHYS_PAGES ? backplane::tests::small_machine_bytes / __sysconf(_SC_PAGESIZE)
                                : __sysconf(name);
}
