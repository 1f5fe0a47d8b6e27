#include <fmt/format.h>

#include <backplane/text.hpp>

#include "commands.hpp"
#include "destination.hpp"
#include "profiling.hpp"
#include "progress_bar.hpp"
#include "result_tables.hpp"

namespace backplane::cli {
namespace {

using heat::Ending;

// Reading the problem and trying other backends belong to no leg, but the user waited for them.
void account_for(Seconds wall_clock, std::vector<Result>& legs) {
  for (const Result& leg : legs) {
    if (!leg.measurement) return;
    wall_clock -= leg.measurement->total();
  }
  if (legs.empty()) return;
  Measurement& first = legs.front().rounds.front();
  first.other += wall_clock;
  legs.front().measurement = first;
}

std::string frames_written(const heat::Model& model, const heat::SimulationOptions& options,
                           std::int64_t frames) {
  const heat::Output& output = model.problem().output;
  std::vector<std::string> files{output.history};
  if (options.frames) files.insert(files.begin(), {output.frames, output.vtk});
  std::erase(files, "");
  if (files.empty()) return "";
  return fmt::format("{} {} in {}", format_count(frames, "frame"), frames == 1 ? "is" : "are",
                     fmt::join(files, ", "));
}

std::string summary(const heat::Model& model, const heat::SimulationOptions& options,
                    const heat::Outcome& outcome) {
  std::string text = fmt::format(
      "{} t = {:.6g} after {} of {:.6g}.\n",
      outcome.ending == Ending::steady ? "Steady, with heat in and out in balance, at" : "Reached",
      static_cast<double>(outcome.step) * model.time_step(), format_count(outcome.step, "step"),
      model.time_step());
  if (const std::string frames = frames_written(model, options, outcome.frames); !frames.empty())
    text += frames + ".\n";
  return text;
}

// What is left of a run that ended early.
std::string remains(const heat::Model& model, const heat::SimulationOptions& options,
                    const heat::Outcome& outcome) {
  std::string text;
  if (outcome.frames > 0) text += "; " + frames_written(model, options, outcome.frames);
  if (outcome.ending == Ending::interrupted && !options.checkpoint.empty() && exists(options.checkpoint)) {
    text += "; go on with --resume " + options.checkpoint.string();
  }
  return text;
}

}  // namespace

ExitStatus run_heat(const heat::ProblemSource& source, heat::SimulationOptions options,
                    const RunArguments& run) {
  const auto begin = std::chrono::steady_clock::now();
  const heat::Model model = heat::load_problem(source);
  Profiling profiling(run, {});
  const Destination destination(run.files);
  options.backend = run.backend;
  options.device.threads = run.threads;
  options.seed = run.seed;
  options.reserved = destination.files();
  options.reserved.push_back(run.trace);
  profiling.begin();
  heat::Outcome outcome = [&] {
    ProgressBar bar("steps");
    options.on_progress = profiling.watching(std::ref(bar));
    return heat::simulate(model, options);
  }();
  if (!options.check) account_for(std::chrono::steady_clock::now() - begin, outcome.legs);

  if (outcome.ending == Ending::interrupted) {
    complain(fmt::format("interrupted after {}{}", format_count(outcome.step, "step"),
                         remains(model, options, outcome)));
    return ExitStatus::interrupted;
  }
  for (const Result& leg : outcome.legs) {
    if (leg.status != Status::ok)
      complain(leg.reason + (leg.measurement ? "" : remains(model, options, outcome)));
  }
  for (const std::string& warning : outcome.warnings) complain("warning: " + warning);
  Report report{.results = outcome.legs};
  profiling.end(report.results.back());  // one profile holds all the legs
  const std::string profiles = profiling.finish(report);
  const std::string words = outcome.ending == Ending::failed
                                ? ""
                                : result_tables(outcome.legs) + passed_over_lines(outcome.passed_over) +
                                      summary(model, options, outcome) + warning_lines(report);
  destination.deliver(words + profiles, report);
  return status_of(outcome.legs);
}

}  // namespace backplane::cli
