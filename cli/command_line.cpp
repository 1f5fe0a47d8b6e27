#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <backplane/error.hpp>
#include <backplane/machine.hpp>
#include <backplane/text.hpp>

#include "commands.hpp"
#include "numbers.hpp"
#include "sweep.hpp"
#include "workloads.hpp"

namespace backplane::cli {
namespace {

// An option whose text `read` turns into a value.
CLI::Option* add(CLI::App& command, const std::string& name, const char* kind, const std::string& help,
                 const std::function<void(const std::string&)>& read) {
  return command.add_option_function<std::string>(name, read, help)->type_name(kind);
}

CLI::Option* add_path(CLI::App& command, const std::string& name, std::filesystem::path& path,
                      const std::string& help) {
  return add(command, name, "FILE", help, [&path, name](const std::string& text) {
    if (text.empty()) throw InvalidInput(name + ": the file's name is empty");
    path = text;
  });
}

void add_list(CLI::App& command, const std::string& name, std::vector<std::string>& values,
              const std::string& help) {
  command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false)->type_name("A,B");
}

void add_json(CLI::App& command, RunArguments& run) {
  add_path(command, "--json", run.json, "Also write the result as JSON; - is standard output, alone");
}

void add_run(CLI::App& command, RunArguments& run) {
  add(command, "--threads", "N", "Host threads to compute on (default: the cores)",
      [&](const std::string& text) {
        run.threads = static_cast<int>(parse_count("--threads", text, 1, most_threads));
      });
  add(command, "--seed", "N", "Of the random data (default 0)",
      [&](const std::string& text) { run.seed = parse_count("--seed", text, 0); });
  add_json(command, run);
}

void add_backend(CLI::App& command, RunArguments& run) {
  command.add_option("--backend", run.backend, "As `backplane devices` lists them (default: auto)")
      ->type_name("NAME[:INDEX]");
}

void add_sampling(CLI::App& command, RunArguments& run, Seconds budget) {
  add(command, "--iterations", "N", "Length of the job that the total is for",
      [&](const std::string& text) { run.iterations = parse_count("--iterations", text, 1); });
  command.add_flag("--full", run.full, "Run every iteration, in place of projecting the total from samples");
  add(command, "--warmup", "N", "Iterations before the job (default: until the times stop falling)",
      [&](const std::string& text) { run.warm_up = parse_count("--warmup", text, 0); });
  add(command, "--precision", "PERCENT", "Sample until the median's 95 % interval is within this (default 2)",
      [&](const std::string& text) { run.precision = parse_percent("--precision", text); });
  add(command, "--budget", "SECONDS",
      fmt::format("The most for sampling in one process (default {})", budget.count()),
      [&](const std::string& text) { run.budget = parse_seconds("--budget", text); });
  add(command, "--cache", "warm|cold", "cold rotates the buffers past the last-level cache",
      [&](const std::string& text) {
        const std::string word = normalize_word(text);
        if (word != "warm" && word != "cold")
          throw InvalidInput(fmt::format("--cache: '{}' is not warm or cold", text));
        run.cache = word == "cold" ? Cache::cold : Cache::warm;
      });
}

void add_problem(CLI::App& command, heat::ProblemSource& source) {
  add_path(command, "problem", source.file, "A TOML problem (default: the two-stimuli problem)");
  add(command, "--size", "X,Y,Z", "Another grid, with the boxes rescaled",
      [&](const std::string& text) { source.size = parse_size("--size", text); });
  add(command, "--steps", "N", "The last step, counted from step 0",
      [&](const std::string& text) { source.steps = parse_count("--steps", text, 0); });
}

heat::Switch parse_switch(const std::string& text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos || colon + 1 == text.size()) {
    throw InvalidInput(fmt::format("--switch: '{}' is not STEPS:BACKEND, as in 5000:openmp", text));
  }
  return {parse_count("--switch", text.substr(0, colon), 0), text.substr(colon + 1)};
}

void add_simulation(CLI::App& command, heat::SimulationOptions& options) {
  add_path(command, "--final", options.final_field, "Write the last field as .npy");
  command.add_flag_callback("--no-frames", [&] { options.frames = false; }, "Write no .npy or VTK frames");
  add(command, "--switch", "STEPS:BACKEND", "Go on with another backend after that many steps; repeatable",
      [](const std::string&) {})
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) { options.switches.push_back(parse_switch(text)); });
  CLI::Option* checkpoint = add_path(command, "--checkpoint", options.checkpoint,
                                     "Save the run at intervals, at the end and on Ctrl-C");
  add(command, "--checkpoint-every", "SECONDS", "The interval (default 10, or more for a slow save)",
      [&](const std::string& text) {
        options.checkpoint_interval = parse_seconds("--checkpoint-every", text);
      })
      ->needs(checkpoint);
  add_path(command, "--resume", options.resume, "Go on from a checkpoint of the same problem");
  command.add_flag("--check", options.check,
                   "Afterwards, check the backend against the reference on a short run");
}

void add_convolution(CLI::App& command, ConvArguments& conv) {
  CLI::Option* descriptors = command.add_option(
      "descriptors", conv.descriptors,
      fmt::format("Layers in benchdnn's notation (default: {})", convolution::thin_descriptor));
  add_path(command, "--list", conv.list, "A descriptor a line")->excludes(descriptors);
  add(command, "--batch", "N", "In place of each descriptor's mb",
      [&](const std::string& text) { conv.batch = parse_count("--batch", text, 1, std::int64_t{1} << 40); });
  add_list(command, "--type", conv.types, "f32 (default), f16 or bf16");
  add_list(command, "--accumulate", conv.accumulations, "f32 (default) or f16");
  add_list(command, "--math", conv.maths, "strict (default) or tf32");
  add_list(command, "--layout", conv.layouts, "nhwc (default) or nchw");
  add_list(command, "--activation", conv.activations, "none (default) or relu");
  command.add_flag("--bias", conv.bias, "Add a random bias");
  command.add_flag("--residual", conv.residual, "Add a random residual before the activation");
  add_list(command, "--pass", conv.passes, "forward (default), or the gradient of the data or the weights");
  add_list(command, "--algorithm", conv.algorithms, "auto (default), or a name or family from --algorithms");
  add_list(command, "--tensor-cores", conv.tensor_cores, "any (default), on or off");
  add_list(command, "--search", conv.searches, "heuristic (default), or exhaustive to time every candidate");
  add(command, "--workspace-limit", "BYTES", "Such as 0 or 64M (default: none)",
      [&](const std::string& text) { conv.workspace_limit = parse_bytes("--workspace-limit", text); });
  command.add_flag("--deterministic", conv.deterministic, "Only algorithms that repeat their bits");
  add_path(command, "--input", conv.input, ".npy, as N C (D) H W (default: random)");
  add_path(command, "--weights", conv.weights, ".npy, as K C/g (D) H W (default: random)");
}

// Options that depend on each other are settled once all are read.
struct ComparisonArguments {
  CompareOptions options;
  std::optional<int> rounds;
  std::optional<Seconds> row_budget;
  std::optional<std::string> sweep;

  [[nodiscard]] CompareOptions settled(const std::string& workload) const {
    CompareOptions result = options;
    result.rounds = rounds.value_or(options.rounds);
    result.row_budget = row_budget.value_or(rounds ? Seconds::zero() : cli::row_budget);
    if (sweep) add_sweep(result, workload, *sweep);
    if (workload == "conv") result.follow_up = library_rival;
    return result;
  }
};

void add_comparison(CLI::App& command, ComparisonArguments& comparison, RunArguments& run) {
  CompareOptions& options = comparison.options;
  add_list(command, "--backends,--backend", options.backends, "Which to compare (default: all)");
  add_sampling(command, run, process_budget);
  add(command, "--rounds", "N",
      fmt::format("Fresh processes for each row (default: {}, and more until it is precise)", options.rounds),
      [&](const std::string& text) {
        comparison.rounds = static_cast<int>(parse_count("--rounds", text, 1, 10000));
      });
  add(command, "--row-budget", "SECONDS",
      fmt::format("For each row, after which it gets no more processes (default {})", row_budget.count()),
      [&](const std::string& text) { comparison.row_budget = parse_seconds("--row-budget", text); });
  add(command, "--sweep", "NAME=A,B", "Vary size, batch or threads; 16..256 doubles from one to the other",
      [&](const std::string& text) { comparison.sweep = text; });
  command.add_flag("--user-cache", options.user_cache, "Use your own caches of searches and compiled code");
  add(command, "--timeout", "SECONDS",
      fmt::format("Without progress, before a process is killed (default {})", options.timeout.count()),
      [&](const std::string& text) { options.timeout = parse_seconds("--timeout", text); });
  add_run(command, run);
}

// CLI11 would only say that a subcommand is required, even where one was mistyped.
void require_subcommand(const CLI::App& parent, const char* what) {
  if (!parent.parsed() || !parent.get_subcommands().empty()) return;
  std::string names;
  for (const CLI::App* command : parent.get_subcommands({}))
    names += (names.empty() ? "" : ", ") + command->get_name();
  const std::vector<std::string> rest = parent.remaining();
  throw InvalidInput(rest.empty()
                         ? fmt::format("name a {}: {}; see --help", what, names)
                         : fmt::format("'{}' is not a {}; use one of {}", rest.front(), what, names));
}

}  // namespace

ExitStatus run_command_line(int count, const char* const* words) {
  RunArguments run;
  heat::ProblemSource source;
  heat::SimulationOptions simulation;
  ConvArguments conv;
  ComparisonArguments comparison;

  CLI::App app("Runs one computation on any backend, and times initialization apart from iteration.",
               "backplane");
  app.set_version_flag("--version", [] { return "backplane " + this_machine().version; });
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);

  CLI::App& devices = *app.add_subcommand("devices", "List the backends and their devices");
  add_json(devices, run);

  CLI::App& solve = *app.add_subcommand("heat", "Solve a heat problem");
  add_problem(solve, source);
  add_simulation(solve, simulation);
  add_backend(solve, run);
  add_run(solve, run);

  CLI::App& convolve = *app.add_subcommand("conv", "Run and time convolutions");
  add_convolution(convolve, conv);
  convolve.add_flag("--algorithms", conv.list_algorithms, "Time each of the backend's candidates");
  add_path(convolve, "--output", conv.output, "Write the result as .npy in f32");
  add_sampling(convolve, run, MeasureOptions().budget);
  add_backend(convolve, run);
  add_run(convolve, run);

  CLI::App& compare = *app.add_subcommand("compare", "Time a workload on each backend, in fresh processes");
  compare.require_subcommand(0, 1);
  CLI::App& compare_heat = *compare.add_subcommand("heat", "The steps of a heat problem");
  add_problem(compare_heat, source);
  compare_heat.add_flag("--no-frames")->group("");  // it writes none anyway
  add_comparison(compare_heat, comparison, run);
  CLI::App& compare_conv =
      *compare.add_subcommand("conv", "Convolutions; a list such as --layout nhwc,nchw adds rows");
  add_convolution(compare_conv, conv);
  add_comparison(compare_conv, comparison, run);

  std::optional<std::string> mistake;
  try {
    app.parse(count, words);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return ExitStatus::success;
  } catch (const CLI::ParseError& error) {
    mistake = error.what();
  }
  require_subcommand(app, "command");
  require_subcommand(compare, "workload");
  if (mistake) throw InvalidInput(*mistake + "; see --help");

  if (devices.parsed()) return run_devices(run.json);
  if (solve.parsed()) return run_heat(source, simulation, run);
  if (convolve.parsed()) return run_conv(conv, run);
  if (compare_heat.parsed())
    return run_compare({"heat", {heat_arguments(source, run.seed)}, inputs_of(source)},
                       comparison.settled("heat"), run);
  return run_compare({"conv", conv_arguments(conv, run.seed), inputs_of(conv), !conv.list.empty()},
                     comparison.settled("conv"), run);
}

}  // namespace backplane::cli
