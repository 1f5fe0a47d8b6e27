// Heat on Kokkos against a plain loop or kernel on the same hardware, and against memory bandwidth.
//   kokkos_benchmark [BACKEND]...
// With no argument it runs every Kokkos backend that it finds. OMP_NUM_THREADS sets the threads.
#include <backplane/backplane.hpp>
#include <cstdio>
#include <string>
#include <vector>

#include "cuda/study_kernels.hpp"
#include "heat_races.hpp"
#include "openmp/baselines.hpp"

namespace backplane::benchmarks {
namespace {

Work plain(const Device& device, const Cube& cube) {
  if (device.info().kind == DeviceKind::cpu) return plain_loop(device, cube);
#ifdef BACKPLANE_HAS_CUDA_BASELINE
  const Device card = open_device("cuda");
  const Layout layout = Layout::dense(Type::f32, cube.shape());
  return [card, cube, kernel = study_kernels(cube.side).front(), field = filled(card, layout, 0, 1),
          spare = Tensor::allocate(card, layout)] {
    kernel.advance(static_cast<float*>(field.address()), static_cast<float*>(spare.address()), cube.steps,
                   card.native_stream());
    card.synchronize();
  };
#else
  throw Unavailable("the plain CUDA kernel is built only with the cuda plugin");
#endif
}

// Moves as many bytes as the cube's steps must read and write, through arrays as large as theirs.
Work stream(const Device& device, const Cube& cube) {
  const bool on_cpu = device.info().kind == DeviceKind::cpu;
  const std::int64_t floats = element_count(cube.shape()) * (2 + cube.materials) * size_of(cube.type) / 4;
  const std::int64_t count = floats / (on_cpu ? 3 : 2);
  const Device owner = on_cpu ? device : open_device("cuda");
  const Layout layout = Layout::dense(Type::f32, {count / 1024, 1, 1024});
  const Tensor a = filled(owner, layout, 0, 1);
  const Tensor b = filled(owner, layout, 0, 1);
  if (!on_cpu) {
    return [=] {
      for (int step = 0; step < cube.steps; ++step) copy(a, b);
      owner.synchronize();
    };
  }
  return [=, c = Tensor::allocate(owner, layout)] {
    for (int step = 0; step < cube.steps; ++step) {
      triad(static_cast<float*>(a.address()), static_cast<float*>(b.address()),
            static_cast<float*>(c.address()), element_count(layout.shape), threads_of(owner));
    }
  };
}

void measure(const Device& device) {
  const bool on_cpu = device.info().kind == DeviceKind::cpu;
  const std::string threads = on_cpu ? ", threads: " + std::to_string(threads_of(device)) : "";
  std::printf("%s on %s%s\n", device.info().id().c_str(), device.info().name.c_str(), threads.c_str());
  for (const Cube& cube : {Cube{64, on_cpu ? 60 : 2400}, Cube{512, on_cpu ? 2 : 120}}) {
    const Work base = plugin(device, cube);
    race("insulated", cube, base, "plain", plain(device, cube));
    const Cube open{cube.side, cube.steps, Type::f32, exchanging};
    race("fixed and cooled faces", open, plugin(device, open), "insulated f32", base);
    const Cube wide{cube.side, cube.steps, Type::f64};
    race("insulated", wide, plugin(device, wide), "insulated f32", base);
  }
  for (const Type type : {Type::f32, Type::f64}) {
    for (const int materials : {1, 3}) {
      const Cube cube{256, on_cpu ? 4 : 120, type, exchanging, materials};
      race(materials == 1 ? "resistivity" : "three fields", cube, plugin(device, cube), "bandwidth",
           stream(device, cube));
    }
  }
}

// Returns whether any backend could be measured.
bool run(std::vector<std::string> names) {
  if (names.empty()) {
    names = backend_names();
    std::erase_if(names, [](const std::string& name) { return !name.starts_with("kokkos-"); });
    if (names.empty()) std::fputs("No Kokkos backend was found; see BACKPLANE_PLUGIN_PATH\n", stderr);
  }
  bool measured = false;
  for (const std::string& name : names) {
    try {
      measure(open_device(name));
      measured = true;
    } catch (const Unavailable& missing) {
      std::fprintf(stderr, "%s\n", missing.what());
    }
  }
  return measured;
}

}  // namespace
}  // namespace backplane::benchmarks

int main(int argc, char** argv) {
  try {
    return backplane::benchmarks::run({argv + 1, argv + argc}) ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kokkos_benchmark: %s\n", error.what());
    return 1;
  }
}
