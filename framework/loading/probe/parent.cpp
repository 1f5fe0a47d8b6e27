#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <charconv>
#include <future>
#include <optional>

#include "child_process.hpp"
#include "environment.hpp"
#include "loading/discovery.hpp"
#include "loading/elf_file.hpp"
#include "loading/probe/probe.hpp"
#include "timing/phase_clock.hpp"

namespace backplane::detail {
namespace {

namespace fs = std::filesystem;
using Outcome = Verdict::Outcome;

constexpr std::size_t most_at_once = 8;

// For each stage. A driver that starts several idle cards takes seconds.
Seconds patience() {
  const std::string text = environment(patience_variable);
  if (text.empty()) return Seconds(20);
  double seconds = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), seconds).ptr;
  if (end == text.data() + text.size() && seconds > 0 && seconds <= 86400) return Seconds(seconds);
  throw InvalidInput(
      fmt::format("{} is '{}'; use seconds, above 0 and at most 86400", patience_variable, text));
}

fs::path program() { return library_folder() / "backplane-probe"; }

std::vector<std::string> command_for(const ProbeRequest& request, Seconds wait) {
  std::vector<std::string> words;
  // Some installers of archives drop the permission to execute, which the loader does not need.
  Dl_info loader{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel hands it over.
  if (access(program().c_str(), X_OK) != 0 && dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader))
    words.emplace_back(loader.dli_fname);
  words.push_back(program());
  // A plugin must make do with the C++ library that this program came with, as under conda's Python.
  for (const fs::path& library : loaded_libraries()) {
    if (library.filename().string().starts_with("libstdc++.so")) words.push_back(library);
  }
  words.insert(words.end(), {library_file(), "--", std::to_string(static_cast<int>(request.depth)),
                             std::to_string(static_cast<int>(wait.count())), request.backend, request.file});
  words.insert(words.end(), request.operations.begin(), request.operations.end());
  return words;
}

void conclude(Verdict& verdict, Outcome outcome, const std::string& reason) {
  verdict.hear(probe_line({"outcome", std::to_string(static_cast<int>(outcome)), reason}));
}

Verdict listen(ChildProcess&& child, Seconds wait) {
  Verdict verdict;
  auto stage_began = Clock::now();
  const auto time_left = [&] { return wait - (Clock::now() - stage_began); };
  while (const auto line = child.read_line(time_left())) {
    if (verdict.hear(*line) == "stage") stage_began = Clock::now();
    // What a child wrote before it ended is all read, but one that never stops writing is not waited for.
    if (time_left() < Seconds::zero() && !child.ending()) break;
  }

  const std::optional<std::string> ending = child.ending();
  if (ending) verdict.hear(child.unread());  // last words may lack their line break
  const bool finished = verdict.outcome != Outcome::not_probed;
  if (verdict.stage.empty()) {
    verdict.reason = fmt::format("{} {} as it started", program().string(), ending.value_or("hung"));
  } else if (!ending) {
    conclude(verdict, Outcome::hung,
             fmt::format("did not answer in {} while {}", format_duration(wait), verdict.stage));
  } else if (!finished || ending->starts_with("crashed")) {
    conclude(verdict, Outcome::died, fmt::format("{} while {}", *ending, verdict.stage));
  }
  return verdict;
}

Verdict probe_one(const ProbeRequest& request, Seconds wait) {
  if (access(program().c_str(), R_OK) != 0) return {.reason = program().string() + " is missing"};
  try {
    return listen(
        ChildProcess(
            {.log = "/dev/null", .pipe_descriptor = probe_descriptor, .command = command_for(request, wait)}),
        wait);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    return {.reason = fmt::format("{}: {}", program().string(), error.what())};
  }
}

}  // namespace

std::vector<Verdict> probe(const std::vector<ProbeRequest>& requests) {
  const Seconds wait = patience();
  std::vector<Verdict> verdicts(requests.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < requests.size(); i = next++) verdicts[i] = probe_one(requests[i], wait);
  };
  // Where no thread can be started, these are deferred and find nothing left to do.
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < std::min(requests.size(), most_at_once); ++i)
    others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void>& other : others) other.get();

  // A card may take one process at a time, and another plugin's probe may have had it.
  const auto failed = [](const RankedDevice& device) { return !device.failure.empty(); };
  for (std::size_t i = 0; i < requests.size() && requests.size() > 1; ++i) {
    if (std::ranges::any_of(verdicts[i].devices, failed)) verdicts[i] = probe_one(requests[i], wait);
  }
  return verdicts;
}

}  // namespace backplane::detail
