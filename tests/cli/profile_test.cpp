// --profile, --trace and --metrics.
#include <nlohmann/json.hpp>

#include "cli/program.hpp"

namespace backplane::tests {
namespace {

using nlohmann::json;

class ProfileOptions : public Command {
 protected:
  static json rows_of(const std::string& arguments) {
    const Finished finished = run(arguments + " --json -", with_mocks());
    EXPECT_EQ(finished.status, 0) << finished.err;
    return json::parse(finished.out).at("results");
  }
};

TEST_F(ProfileOptions, CountEachLaunchOfTheJobAndNoneOfTheCheck) {
  for (const std::string command : {"conv", "compare conv --rounds 1"}) {
    const json profile = rows_of(command + " --profile ic2iw9oc2kw3 --backend queued --iterations 25 --full")
                             .at(0)
                             .at("profile");
    ASSERT_EQ(profile.at("kernels").size(), 1) << command;
    EXPECT_EQ(profile.at("kernels")[0].at("count"), 25);
    EXPECT_TRUE(profile.at("launches").empty());
    EXPECT_CONTAINS(profile.at("scopes").dump(), "prepare conv");
  }
}

TEST_F(ProfileOptions, ListLaunchesInTraceModeForEachRowApart) {
  const json rows =
      rows_of("conv ic2iw9oc2kw3 ic2iw9oc2kw1 --backend reference --iterations 7 --full --profile trace");
  for (const json& row : rows) EXPECT_EQ(row.at("profile").at("launches").size(), 7);
  EXPECT_CONTAINS(run("heat --size 8,8,8 --steps 9 --no-frames --backend reference --profile").out,
                  "heat: plain loops");
}

TEST_F(ProfileOptions, WriteOneTraceOfAllProcesses) {
  EXPECT_EQ(run("compare heat --size 8,8,8 --iterations 9 --full --rounds 1 --backends queued,reference "
                "--trace t.json",
                with_mocks())
                .status,
            0);
  const std::string events = json::parse(read_file("t.json")).at("traceEvents").dump();
  for (const char* words :
       {"queued: heat 8x8x8 f32", "reference: heat 8x8x8 f32", "heat: plain loops", "set up"})
    EXPECT_CONTAINS(events, words);
}

TEST_F(ProfileOptions, AreRefusedBeforeAnythingRuns) {
  const std::string command = "conv ic2iw9oc2kw3 --backend reference ";
  expect_bad_input(command + "--profile=all", "'all' is not one of count, trace");
  expect_bad_input(command + "--trace r.json --json r.json", "would be overwritten");
  expect_bad_input(command + "--metrics horsepower", "horsepower");
}

}  // namespace
}  // namespace backplane::tests
