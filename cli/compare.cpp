#include <fmt/format.h>

#include <backplane/error.hpp>

#include "commands.hpp"
#include "conv_tables.hpp"
#include "destination.hpp"
#include "progress_bar.hpp"
#include "result_tables.hpp"
#include "sweep.hpp"

namespace backplane::cli {

ExitStatus run_compare(const Comparison& comparison, CompareOptions options, const RunArguments& run) {
  const Destination destination(run.json, comparison.inputs);
  options.threads = run.threads;
  options.seed = run.seed;
  options.iterations = run.iterations;
  options.full = run.full;
  options.warm_up = run.warm_up;
  options.cache = run.cache;
  options.precision = run.precision;
  options.budget = run.budget.value_or(process_budget);
  options.peaks = true;
  const Report report = [&] {
    ProgressBar bar("processes");
    options.on_progress = std::ref(bar);
    return compare(comparison.workload, comparison.variants, options);
  }();
  if (report.results.empty())
    throw Unavailable("no backend was found; see BACKPLANE_PLUGIN_PATH and BACKPLANE_HIDE");

  std::vector<std::string> sections;
  for (const auto rows : by_workload(report.results))
    sections.push_back(result_tables(rows) + conclusion(rows));
  if (comparison.totals) sections.push_back(layer_totals(report.results));
  if (!options.sweep.empty()) sections.push_back(sweep_tables(report.results));
  sections.push_back(warning_lines(report));
  std::erase(sections, "");
  destination.deliver(fmt::format("{}", fmt::join(sections, "\n")), to_json(report));

  const ExitStatus status = status_of(report.results);
  if (status == ExitStatus::bad_input) {
    const Result& first = report.results.front();
    complain(fmt::format("no backend can run this; {}: {}", first.backend, first.reason));
  }
  return status;
}

}  // namespace backplane::cli
