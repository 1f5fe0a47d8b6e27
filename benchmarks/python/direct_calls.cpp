// The calls of call_benchmark.py as a C++ program makes them, in the same process.
#include <backplane/backplane.hpp>
#include <backplane/heat/solver.hpp>
#include <chrono>
#include <string_view>

namespace {

namespace bp = backplane;

template <class Call>
double seconds_each(int count, const Call& call) {
  call();
  const auto begin = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) call();
  return bp::Seconds(std::chrono::steady_clock::now() - begin).count() / count;
}

}  // namespace

extern "C" double seconds_per_call(const char* backend, const char* name, int count) {
  const bp::Device device = bp::open_device(backend, {.threads = 1});
  const std::string_view call = name;
  if (call == "synchronize") return seconds_each(count, [&] { device.synchronize(); });
  if (call == "empty")
    return seconds_each(count, [&] { bp::Tensor::allocate(device, bp::Type::f32, {4, 4}); });
  if (call == "advance") {
    bp::heat::Solver solver(bp::heat::two_stimuli({4, 4, 4}), device);
    return seconds_each(count, [&] { solver.advance(1); });
  }
  const bp::Tensor x = bp::Tensor::from_host(device, std::vector(9, 1.0F), {1, 1, 3, 3});
  const bp::Tensor bias = bp::Tensor::from_host(device, std::vector{1.0F}, {1});
  return seconds_each(count, [&] { bp::conv(x, x, bias, {.stride = {2, 2}, .padding = {1, 1}}); });
}
