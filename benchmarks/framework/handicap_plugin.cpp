// The plugin that BACKPLANE_HANDICAP_PLUGIN names, made a tenth slower: after each execute, it spins for a
// tenth of what that took. For a plugin without a queue.
#include <backplane/plugin.h>
#include <dlfcn.h>

#include <chrono>
#include <cstdlib>

namespace {

const bp_plugin* original = nullptr;

bp_status execute(bp_device device, bp_plan plan, const bp_execution* execution, bp_error* error) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point begin = Clock::now();
  const bp_status status = original->execute(device, plan, execution, error);
  const Clock::time_point end = begin + (Clock::now() - begin) * 11 / 10;
  while (Clock::now() < end) {
  }
  return status;
}

}  // namespace

extern "C" const bp_plugin* backplane_plugin(const bp_host* host) {
  const char* path = std::getenv("BACKPLANE_HANDICAP_PLUGIN");
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user names the plugin to wrap
  void* library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (!library) return nullptr;
  original = reinterpret_cast<decltype(&backplane_plugin)>(dlsym(library, "backplane_plugin"))(host);
  static bp_plugin slower = *original;
  slower.execute = execute;
  return &slower;
}
