// Convolutions on the openmp backend against the cpu backend, which is oneDNN, on the same data and threads.
#include <algorithm>
#include <backplane/backplane.hpp>
#include <backplane/convolution/workload.hpp>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <limits>
#include <map>
#include <stdexcept>

#include "interleave.hpp"

namespace bp = backplane;

namespace {

using bp::convolution::Job;
using bp::convolution::Layer;
using bp::convolution::Pass;
using bp::convolution::Workload;

constexpr const char* usage =
    "usage: openmp_conv_benchmark [LIST | DESCRIPTOR | forward | data | weights | nchw | avx2 | busy |\n"
    "                              batch=N | threads=N]...\n"
    "The default is each pass of the thin layer, in f32 and NHWC. avx2 holds both backends to AVX2.\n"
    "busy is for a machine that others use: the least processor time of one thread, not the median time.";

const std::map<std::string, Pass> all_passes{
    {"forward", Pass::forward}, {"data", Pass::data}, {"weights", Pass::weights}};

struct Settings {
  std::vector<Layer> layers;
  std::vector<std::string> passes;
  bp::convolution::Format format = bp::convolution::Format::nhwc;
  bool avx2 = false;
  bool busy = false;
  int threads = 0;
};

Settings parse(const std::vector<std::string>& words) {
  Settings settings;
  std::int64_t batch = 0;
  for (const std::string& word : words) {
    if (all_passes.contains(word)) {
      settings.passes.push_back(word);
    } else if (word == "nchw") {
      settings.format = bp::convolution::Format::nchw;
    } else if (word == "avx2") {
      settings.avx2 = true;
    } else if (word == "busy") {
      settings.busy = true;
    } else if (word.starts_with("batch=")) {
      batch = std::stoll(word.substr(word.find('=') + 1));
    } else if (word.starts_with("threads=")) {
      settings.threads = std::stoi(word.substr(word.find('=') + 1));
    } else if (std::filesystem::exists(word)) {
      std::ranges::copy(bp::convolution::read_layer_list(word), std::back_inserter(settings.layers));
    } else {
      settings.layers.push_back(bp::convolution::parse_descriptor(word));
    }
  }
  if (settings.layers.empty())
    settings.layers = {bp::convolution::parse_descriptor(bp::convolution::thin_descriptor)};
  if (settings.passes.empty()) settings.passes = {"forward", "data", "weights"};
  if (settings.busy) settings.threads = 1;
  for (Layer& layer : settings.layers) layer.x[0] = batch > 0 ? batch : layer.x[0];
  return settings;
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// Seconds a call. A turn is a few calls, so that each rival finds its own data in the caches.
std::vector<double> time_in_turns(const std::vector<Workload*>& workloads, bool busy) {
  constexpr int calls = 3;
  std::vector<double> least(workloads.size(), std::numeric_limits<double>::infinity());
  std::vector<std::function<void()>> rivals;
  rivals.reserve(workloads.size());
  for (std::size_t i = 0; i < workloads.size(); ++i) {
    rivals.emplace_back([&, i] {
      if (!busy) workloads[i]->run(calls);
      for (int call = 0; busy && call < calls; ++call) {
        const double begin = thread_seconds();
        workloads[i]->run(1);
        least[i] = std::min(least[i], thread_seconds() - begin);
      }
    });
  }
  const auto turns = bp::benchmarks::interleave(rivals, busy ? 15 : 41);
  if (busy) return least;
  const double ours = bp::benchmarks::median(turns.front()) / calls;
  return {ours, ours * bp::benchmarks::ratio(turns.back(), turns.front())};
}

void compare(const Settings& settings, const std::string& pass, const bp::Device& openmp,
             const bp::Device& cpu) {
  std::printf("\n%-34s %10s %8s %10s %7s\n", pass.c_str(), "openmp ms", "GFLOP/s", "cpu ms", "speed");
  double our_total = 0;
  double their_total = 0;
  for (const Layer& layer : settings.layers) {
    const Job job{.layer = layer, .format = settings.format, .pass = all_passes.at(pass)};
    const std::string name = layer.name.empty() ? to_descriptor(layer) : layer.name;
    Workload ours(job);
    Workload theirs(job);
    std::vector<Workload*> rivals{&ours};
    std::string implementations = ours.set_up(openmp).at("implementation");
    if (theirs.supports(cpu)) {
      implementations += "; " + theirs.set_up(cpu).at("implementation");
      rivals.push_back(&theirs);
    }
    const std::vector<double> seconds = time_in_turns(rivals, settings.busy);
    std::printf("%-34s %10.3f %8.1f ", name.c_str(), 1e3 * seconds[0],
                1e-9 * ours.info().work.operations / seconds[0]);
    if (rivals.size() == 1) {
      std::printf("%18s  %s\n", "declined", implementations.c_str());
      continue;
    }
    std::printf("%10.3f %7.2f  %s\n", 1e3 * seconds[1], seconds[1] / seconds[0], implementations.c_str());
    // Relative to the largest output, which is far below the sum of its terms' magnitudes.
    if (const double error = relative_error(ours.output(), theirs.output()); !(error < 1e-4))
      throw std::runtime_error("the answers differ by " + std::to_string(error));
    our_total += static_cast<double>(layer.repeats) * seconds[0];
    their_total += static_cast<double>(layer.repeats) * seconds[1];
  }
  if (our_total > 0) {
    std::printf("%-34s %10.3f %8s %10.3f %7.2f\n", "total, with repeats", 1e3 * our_total, "",
                1e3 * their_total, their_total / our_total);
  }
}

}  // namespace

int main(int count, char** words) try {
  const Settings settings = parse({words + 1, words + count});
  bp::Attributes options;
  if (settings.avx2) {
    options["instruction_set"] = "AVX2";
    setenv("ONEDNN_MAX_CPU_ISA", "AVX2", 1);
  }
  const bp::Device openmp = bp::open_device("openmp", {.threads = settings.threads, .options = options});
  const bp::Device cpu = bp::open_device("cpu", {.threads = settings.threads});
  for (const std::string& pass : settings.passes) compare(settings, pass, openmp, cpu);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n%s\n", error.what(), usage);
  return 1;
}
