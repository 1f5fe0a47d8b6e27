#include <array>
#include <backplane/machine.hpp>
#include <backplane/peak.hpp>
#include <cmath>
#include <cstdio>

#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

bool measured(const std::optional<double>& rate) { return rate && *rate > 0 && std::isfinite(*rate); }

TEST(Peak, OfTheHostIsMeasuredWhateverTheBackendAndItsThreads) {
  for (const auto& [threads, type] : {std::pair(1, Type::f64), std::pair(300, Type::bf16)}) {
    const Peak peak = measure_peak(open_device("reference", {.threads = threads}), {.type = type});
    EXPECT_TRUE(measured(peak.bytes_per_second));
    EXPECT_TRUE(measured(peak.operations_per_second));
  }
}

TEST(Peak, OfTheHostsVectorsIsNotPassedOffAsThatOfMatrixUnits) {
  const Peak peak = measure_peak(open_device("reference"), {.type = Type::bf16, .tensor_cores = true});
  EXPECT_TRUE(measured(peak.bytes_per_second));
  EXPECT_FALSE(peak.operations_per_second);
}

// The mock's clock is simulated. It charges a second for a plan's first call, and 5 µs for each launch.
TEST(Peak, OfAnotherDeviceIsItsSteadyRateByItsOwnClock) {
  const Device device = open_mock("metered");
  const Peak peak = measure_peak(device);
  EXPECT_NEAR(peak.bytes_per_second.value_or(0) / 100e9, 1, 1e-3);
  EXPECT_NEAR(peak.operations_per_second.value_or(0) / 1e12, 1, 1e-3);
  const Peak tensor = measure_peak(device, {.type = Type::f16, .tensor_cores = true});
  EXPECT_NEAR(tensor.operations_per_second.value_or(0) / 8e12, 1, 1e-3);
  EXPECT_EQ(device.allocated_bytes(), 0);
}

TEST(Peak, IsEmptyWhereTheDeviceDeclines) {
  const Device device = open_mock("metered");
  for (const Arithmetic arithmetic : {Arithmetic{Type::f64}, {Type::f16}, {Type::f32, true}, {Type::i32}}) {
    const Peak peak = measure_peak(device, arithmetic);
    EXPECT_TRUE(measured(peak.bytes_per_second));
    EXPECT_FALSE(peak.operations_per_second) << to_string(arithmetic.type);
  }
  const Peak none = measure_peak(open_mock("only-heat"));
  EXPECT_FALSE(none.bytes_per_second || none.operations_per_second);
}

TEST(Peak, RefusesAPlanThatDoesNotCountItsOperations) {
  for (const char* count : {"many", "0", "inf"}) {
    EXPECT_REFUSED(Error, measure_peak(open_mock("metered", {.options = {{"operations", count}}})),
                   "property 'operations'");
  }
}

TEST(Machine, HasTheLastLevelCachesThatLscpuAddsUp) {
  std::FILE* lscpu = popen("lscpu --bytes --caches=LEVEL,ALL-SIZE 2>/dev/null | sort -n | tail -n 1", "r");
  ASSERT_NE(lscpu, nullptr);
  std::array<char, 32> bytes{};
  const bool listed = std::fscanf(lscpu, "%*d %31[0-9]", bytes.data()) == 1;
  pclose(lscpu);
  if (!listed) GTEST_SKIP() << "lscpu lists no cache";
  EXPECT_EQ(host_cache_bytes(), std::stoll(bytes.data()));
}

}  // namespace
}  // namespace backplane::tests
