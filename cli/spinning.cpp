#include "spinning.hpp"

#include <cstdlib>

namespace backplane::cli {
namespace {

void spin_for(const char* count) {
  static const bool users_own =
      std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr;
  if (!users_own) setenv("GOMP_SPINCOUNT", count, 1);
}

}  // namespace

void shorten_spinning() { spin_for("10000"); }

void leave_cores_to_the_writer() { spin_for("1000"); }

}  // namespace backplane::cli
