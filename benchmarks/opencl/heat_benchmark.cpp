// Heat on each OpenCL processor against a plain OpenMP loop on as many threads.
// OMP_NUM_THREADS sets the threads.
#include <backplane/backplane.hpp>
#include <cstdio>

#include "heat_races.hpp"

namespace backplane::benchmarks {
namespace {

void measure(const Device& device) {
  std::printf("%s on %s, threads: %d\n", device.info().id().c_str(), device.info().name.c_str(),
              threads_of(device));
  for (const Cube& cube : {Cube{64, 320}, Cube{384, 8}}) {
    const Work base = plugin(device, cube);
    race("insulated", cube, base, "plain", plain_loop(device, cube));
    const auto against_base = [&](const char* name, const Cube& other) {
      race(name, other, plugin(device, other), "insulated f32", base);
    };
    against_base("fixed and cooled faces", {cube.side, cube.steps, Type::f32, exchanging});
    against_base("insulated", {cube.side, cube.steps, Type::f64});
    against_base("three fields", {cube.side, cube.steps, Type::f32, exchanging, 3});
  }
}

// Returns whether there was a processor to measure.
bool run() {
  const BackendInfo backend = describe_backend("opencl");
  bool measured = false;
  for (const DeviceInfo& device : backend.devices) {
    if (device.kind != DeviceKind::cpu) continue;
    measure(open_device(device.id()));
    measured = true;
  }
  if (!measured) std::fprintf(stderr, "OpenCL has no CPU device here. %s\n", backend.reason.c_str());
  return measured;
}

}  // namespace
}  // namespace backplane::benchmarks

int main() {
  try {
    return backplane::benchmarks::run() ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opencl_benchmark: %s\n", error.what());
    return 1;
  }
}
