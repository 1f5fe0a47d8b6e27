#include <algorithm>

#include "cli/program.hpp"
#include "support/rows.hpp"

namespace backplane::tests {
namespace {

class ReportCommand : public Command {
 protected:
  ReportCommand() {
    write_file("a.json", sparse);
    write_file("old.json", read_file(fixtures / "0.1-compare-heat.json"));
  }

  const std::filesystem::path fixtures = source_folder() / "tests/data/results";
  const std::string sparse = read_file(fixtures / "sparse.json");
};

TEST_F(ReportCommand, PrintsTheTablesAndTheConclusionOfEachFile) {
  const Finished finished = run("report a.json old.json");
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_CONTAINS(finished.out,
                  "gpu mode=graph is the fastest for this job of 10,000 iterations: 12.0 s in all");
  EXPECT_CONTAINS(finished.out, "overtakes it after 469 iterations");  // 1.875 s over 4 ms
  EXPECT_CONTAINS(finished.out, "unavailable: no such device");
  EXPECT_CONTAINS(finished.out, "openmp is the fastest for this job of 10,000 iterations: 166 ms in all");
}

TEST_F(ReportCommand, MakesFromAStoredRunWhatTheRunItselfMade) {
  const Finished live =
      run("compare heat --size 8,8,8 --backends reference --rounds 2 --budget 0.01 --json r.json "
          "--html r.html --csv r.csv --markdown r.md");
  ASSERT_EQ(live.status, 0) << live.err;
  ASSERT_EQ(run("report r.json --html s.html --csv s.csv --markdown s.md").status, 0);
  EXPECT_EQ(replaced(read_file("s.md"), "| file | r.json |\n", ""), read_file("r.md"));
  EXPECT_EQ(replaced(read_file("s.csv"), "\"r.json\"", ""), read_file("r.csv"));
  EXPECT_CONTAINS(read_file("r.html"), "<h2>Roofline</h2>");
  EXPECT_EQ(scratch.listing(), "a.json old.json r.csv r.html r.json r.md s.csv s.html s.md");
}

TEST_F(ReportCommand, GivesStandardOutputToOneFormatAlone) {
  const std::string csv = run("report a.json old.json --csv -").out;
  EXPECT_TRUE(csv.starts_with("workload,variant,"));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 7);
  expect_bad_input("report a.json --csv - --html /dev/stdout",
                   "--html and --csv cannot share standard output");
}

TEST_F(ReportCommand, JsonLosesNothingOrIsRefused) {
  EXPECT_EQ(run("report a.json --baseline a.json --json -").out, sparse);
  expect_bad_input("report a.json old.json --json both.json", "--json holds one run");
}

TEST_F(ReportCommand, RefusesABadFileByNameAndWritesNothing) {
  write_file("cut.json", sparse.substr(0, 500));
  write_file("page.html", "an earlier page");
  ASSERT_EQ(run("devices --json devices.json").status, 0);
  expect_bad_input("report a.json cut.json --html page.html", "cut.json is truncated");
  expect_bad_input("report a.json --baseline cut.json", "cut.json is truncated");
  expect_bad_input("report page.html", "page.html is not JSON");
  expect_bad_input("report devices.json", "devices.json is not a result file");
  expect_bad_input("report none.json", "cannot read none.json");
  expect_bad_input("report /", "cannot read /");
  expect_bad_input("report /dev/zero", "/dev/zero is larger than the limit of 256 MiB");
}

TEST_F(ReportCommand, RefusesNamesThatClashBeforeItStarts) {
  expect_bad_input("report a.json --json ./a.json", "would be overwritten");
  expect_bad_input("report a.json --baseline old.json --json old.json", "would be overwritten");
  expect_bad_input("report a.json --csv same --markdown same", "would be overwritten");
  expect_bad_input("report --html a.json old.json", "--html a.json: that is a name for results in JSON");
  expect_bad_input("compare heat --html nowhere/r.html", "cannot write nowhere/r.html");
  expect_bad_input("heat --final same --csv same", "same");
}

TEST_F(ReportCommand, AFileThatCannotBeWrittenCostsNoOther) {
  const Finished finished = run("report a.json --html /dev/full --csv r.csv");
  EXPECT_EQ(finished.status, 1);
  EXPECT_CONTAINS(finished.err, "cannot write /dev/full");
  EXPECT_CONTAINS(read_file("r.csv"), "train digits");
}

TEST_F(ReportCommand, ExitsWithOneOnASlowdownAndStillWritesItsFiles) {
  write_file("slow.json", replaced(sparse, R"("median": 0.001, "low": 0.00099, "high": 0.00101)",
                                   R"("median": 0.0012, "low": 0.00119, "high": 0.00121)"));
  const Finished finished = run("report a.json slow.json --baseline a.json --markdown r.md");
  EXPECT_EQ(finished.status, 1);
  EXPECT_CONTAINS(finished.out, "1 of 3 rows regressed: train digits on gpu mode=graph (slower).");
  EXPECT_CONTAINS(read_file("r.md"), "| gpu mode=graph | 1.00 ms | 1.20 ms | 1.20 |");
  EXPECT_EQ(run("report a.json --baseline slow.json").status, 0);
  EXPECT_EQ(run("report old.json --baseline old.json").status, 0);
  expect_bad_input("report a.json --baseline old.json --csv r.csv",
                   "a.json has no row in common with old.json");
}

TEST_F(ReportCommand, NamesCannotSteerTheTerminalOrForgeALine) {
  const std::string name = "x\x1B[2J\r\nforged\u009B";
  Result row = timed_row(name, 1, 1, name);
  row.device = name;
  row.measurement->warnings = {name};
  row.measurement->properties["implementation"] = name;
  row.sweep = {name, name, 1};
  write_file("r.json", to_json(Report{.machine = {.processor = name}, .results = {row}}));
  for (const char* command :
       {"report r.json", "report r.json --baseline r.json", "report \"$(printf '\\033')\""}) {
    const Finished finished = run(command);
    EXPECT_NE(finished.out + finished.err, "");
    for (const char* steering : {"\x1B", "\r", "\nforged", "\u009B"})
      EXPECT_LACKS(finished.out + finished.err, steering);
  }
}

}  // namespace
}  // namespace backplane::tests
