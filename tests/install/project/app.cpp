// Solves a heat problem on the backends that are named, and fails if one is missing or wrong.
#include <backplane/backplane.hpp>
#include <backplane/heat/workload.hpp>
#include <cstdio>
#include <span>

namespace bp = backplane;

int main(int count, char** words) try {
  for (const char* name : std::span(words, count).subspan(1)) {
    bp::heat::Workload workload(bp::heat::two_stimuli({12, 12, 12}));
    const bp::Measurement measured = bp::measure(workload, bp::open_device(name), {.budget = bp::Seconds(0)});
    if (!measured.error || measured.wrong()) return 1;
    std::printf("%s agrees with the reference to %g\n", name, *measured.error);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
