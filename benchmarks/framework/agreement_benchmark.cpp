// measure()'s median over Google Benchmark's, for the same kernels. The two take turns.
//   agreement_benchmark [BACKEND]
#include <benchmark/benchmark.h>

#include <backplane/backplane.hpp>
#include <backplane/convolution/workload.hpp>
#include <cstdio>

#include "interleave.hpp"

namespace bp = backplane;

namespace {

// Keeps the median of the repetitions, and prints nothing.
struct MedianReporter final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median") seconds = run.GetAdjustedRealTime();
    }
  }

  double seconds = 0;
};

double google_median(bp::Workload& workload, const bp::Device& device) {
  benchmark::ClearRegisteredBenchmarks();
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) workload.run(1);
    device.synchronize();
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what is registered.
  benchmark::RegisterBenchmark("kernel", body)
      ->UseRealTime()
      ->Unit(benchmark::kSecond)
      ->MinTime(0.02)
      ->Repetitions(9);
  MedianReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  return reporter.seconds;
}

}  // namespace

int main(int count, char** words) try {
  const bp::Device device = bp::open_device(count > 1 ? words[1] : "cpu");
  if (device.info().kind != bp::DeviceKind::cpu)
    throw bp::InvalidInput("Google Benchmark's loop does not wait for a queue");
  for (const std::string_view descriptor :
       {std::string_view("mb1ic16ih8oc16kh3ph1"), std::string_view("mb1ic64ih56oc64kh3ph1"),
        bp::convolution::thin_descriptor}) {
    bp::convolution::Workload workload({bp::convolution::parse_descriptor(descriptor)});
    bp::benchmarks::Turns ours;
    bp::benchmarks::Turns theirs;
    for (int turn = 0; turn < 15; ++turn) {
      ours.push_back(bp::measure(workload, device, {.check = false}).iteration.median.count());
      theirs.push_back(google_median(workload, device));
    }
    std::printf("%-42s %10.2f µs   %.3f of Google Benchmark's\n", std::string(descriptor).c_str(),
                1e6 * bp::benchmarks::median(ours), bp::benchmarks::ratio(ours, theirs));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
