// How often `backplane compare` tells a plugin from itself under another name, and how often it finds one
// that is a tenth slower. It runs the real program 20 times, with its defaults or with the arguments given:
//   significance_benchmark [heat|conv ARGS…]
#include <unistd.h>

#include <backplane/backends.hpp>
#include <backplane/error.hpp>
#include <backplane/formats/file.hpp>
#include <backplane/stored_report.hpp>
#include <cstdio>
#include <cstdlib>

namespace bp = backplane;
namespace fs = std::filesystem;

int main(int count, char** words) try {
  std::string arguments = count > 1 ? "" : "heat";
  for (int i = 1; i < count; ++i) arguments += std::string(" '") + words[i] + "'";

  const fs::path folder = fs::temp_directory_path() / ("backplane-significance-" + std::to_string(getpid()));
  const fs::path original = bp::describe_backend("openmp").file;
  fs::create_directory(folder);
  fs::copy_file(original, folder / "libbackplane-twin.so");
  fs::copy_file(HANDICAP_PLUGIN, folder / "libbackplane-slower.so");
  setenv("BACKPLANE_PLUGIN_PATH", folder.c_str(), 1);
  setenv("BACKPLANE_HANDICAP_PLUGIN", original.c_str(), 1);
  const fs::path file = folder / "result.json";

  constexpr int comparisons = 20;
  int told_apart = 0;
  int found = 0;
  for (int seed = 0; seed < comparisons; ++seed) {
    const std::string command = "'" PROGRAM "' compare " + arguments +
                                " --backends openmp,twin,slower --seed " + std::to_string(seed) +
                                " --json '" + file.string() + "' >/dev/null";
    if (std::system(command.c_str()) != 0)
      throw bp::Error("this failed: " + command);  // NOLINT(cert-env33-c)
    const std::vector<bp::Result> rows = bp::parse_report(bp::formats::read_text(file), file).report.results;
    const bool twin = bp::difference(rows.at(1), rows.at(0), true) != bp::Difference::none_shown;
    const bool slower = bp::difference(rows.at(2), rows.at(0), true) == bp::Difference::slower;
    const auto median = [&](std::size_t row) {
      return rows[row].measurement.value_or(bp::Measurement()).iteration.median;
    };
    std::printf("%2zu rounds   twin %.3f %-9s   slower %.3f %s\n", rows[0].rounds.size(),
                median(1) / median(0), twin ? "DIFFERENT" : "level", median(2) / median(0),
                slower ? "found" : "MISSED");
    std::fflush(stdout);
    told_apart += twin ? 1 : 0;
    found += slower ? 1 : 0;
  }
  fs::remove_all(folder);
  std::printf("Of %d comparisons, the twin was called different in %d, and the slower one found in %d.\n",
              comparisons, told_apart, found);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
