#include "ranks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <cstdio>
#include <cstdlib>

#include "commands.hpp"
#include "numbers.hpp"
#include "table.hpp"

namespace backplane::cli {
namespace {

// The JSON has them all.
constexpr int most_ranks_shown = 16;

void discard_standard_output() {
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere < 0) return;
  dup2(nowhere, STDOUT_FILENO);
  close(nowhere);
}

std::string rank_table(const Result& row, const Measurement& measurement) {
  const std::map<std::string, double>& figures = measurement.findings.figures;
  const auto seconds = [&](const std::string& name) { return Seconds(figures.at(name + "_seconds")); };
  const auto count = [&](const std::string& name) { return static_cast<std::int64_t>(figures.at(name)); };
  const TimeUnit unit = unit_for(seconds("computing"));
  const auto timed = [&](const char* name) {
    return Table::Column{fmt::format("{} ({})", name, unit.symbol)};
  };

  Table table({{"rank", Table::Align::left},
               {"backend", Table::Align::left},
               {"threads"},
               {"planes"},
               timed("computing"),
               timed("copying halos"),
               timed("waiting"),
               {"peak (MiB)"}});
  const std::int64_t ranks = count("ranks");
  for (int rank = 0; rank < std::min<std::int64_t>(ranks, most_ranks_shown); ++rank) {
    const auto own = [&](const char* name) { return fmt::format("rank_{}_{}", rank, name); };
    const auto time = [&](const char* name) { return format_significant(seconds(own(name)) / unit.length); };
    table.add({std::to_string(rank), measurement.properties.at(own("backend")),
               std::to_string(count(own("threads"))), format_count(count(own("planes"))), time("computing"),
               time("copying"), time("waiting"),
               format_significant(figures.at(own("peak_bytes")) * 0x1p-20)});
  }
  if (ranks > most_ranks_shown) table.add({"...", fmt::format("--json has all {}", ranks)});

  const Seconds stepping = seconds("computing") + seconds("imbalance") + seconds("communication");
  const auto cost = [&](const char* name) {
    return fmt::format("{} ({:.1f} %)", format_duration(seconds(name)),
                       stepping > Seconds::zero() ? 100 * seconds(name) / stepping : 0.0);
  };
  const auto leg = row.variant.find("steps");
  const std::string halos =
      count("halo_planes") == 0
          ? ""
          : fmt::format("The grid is cut along {}, with halos of {}{}.\n",
                        measurement.properties.at("cut_axis"), format_count(count("halo_planes"), "plane"),
                        measurement.properties.at("overlap") == "yes"
                            ? " that travel during the interior's steps"
                            : "");
  return fmt::format("{}\n{}Communication took {} and imbalance {} of the steps{}.\n\n", table.text(), halos,
                     cost("communication"), cost("imbalance"),
                     leg == row.variant.end() ? "" : " " + leg->second);
}

}  // namespace

heat::Team team_for(int count, const char* const* words) {
  const std::vector<std::string_view> arguments(words + std::min(count, 1), words + count);
  const bool asks = std::ranges::any_of(arguments, [](std::string_view word) {
    return word == "--help" || word == "-h" || word == "--version";
  });
  return !asks && !arguments.empty() && arguments.front() == "heat" ? heat::Team::launched() : heat::Team();
}

ExitStatus run_on_ranks(const heat::Team& team, int count, const char* const* words) {
  if (team.alone()) return run_command_line(count, words);
  if (team.rank() > 0) discard_standard_output();

  ExitStatus status{};
  team.together([&] {
    status = run_command_line(count, words);
    std::fflush(stdout);
  });
  return team.from_first(status);
}

void require_same_reporting(const heat::Team& team, const RunArguments& run) {
  team.require_same({{"--json", run.files.json},
                     {"--html", run.files.html},
                     {"--csv", run.files.csv},
                     {"--markdown", run.files.markdown},
                     {"--profile", run.profile ? "given" : ""},
                     {"--trace", run.trace},
                     {"--metrics", fmt::format("{}", fmt::join(run.metrics, ","))}});
}

heat::HaloOptions halo_options() {
  heat::HaloOptions options;
  if (const char* depth = std::getenv("BACKPLANE_HALO"); depth != nullptr && *depth != '\0')
    options.depth = parse_count("BACKPLANE_HALO", depth, 1);
  if (const char* overlap = std::getenv("BACKPLANE_OVERLAP"); overlap != nullptr && *overlap != '\0') {
    const std::string word = normalize_word(overlap);
    if (word != "on" && word != "off")
      throw InvalidInput(fmt::format("BACKPLANE_OVERLAP: '{}' is not on or off", overlap));
    options.overlap = word == "on";
  }
  return options;
}

std::string rank_tables(std::span<const Result> rows) {
  std::string text;
  for (const Result& row : rows) {
    if (row.measurement && row.measurement->findings.figures.contains("ranks"))
      text += rank_table(row, *row.measurement);
  }
  return text;
}

}  // namespace backplane::cli
