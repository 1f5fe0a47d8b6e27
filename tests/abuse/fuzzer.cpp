// libFuzzer's entry points. BACKPLANE_FUZZ_TARGET names the target, and BACKPLANE_FUZZ_CORPUS a folder that
// gets its seeds. The targets write their files into the working folder.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "abuse/targets.hpp"
#include "support/surroundings.hpp"

namespace {

using namespace backplane::tests;

const FuzzTarget* target = nullptr;
std::vector<std::string> seeds;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  const char* name = std::getenv("BACKPLANE_FUZZ_TARGET");
  for (const FuzzTarget& candidate : fuzz_targets()) {
    if (name && std::string_view(name) == candidate.name) target = &candidate;
  }
  if (!target) {
    std::fputs("Set BACKPLANE_FUZZ_TARGET to one of:", stderr);
    for (const FuzzTarget& candidate : fuzz_targets()) std::fprintf(stderr, " %s", candidate.name);
    std::fputs("\n", stderr);
    std::exit(2);
  }
  seeds = target->seeds();
  if (seeds.empty()) seeds.emplace_back();
  if (const char* corpus = std::getenv("BACKPLANE_FUZZ_CORPUS")) {
    for (std::size_t i = 0; i < seeds.size(); ++i)
      write_file(std::filesystem::path(corpus) / ("seed-" + std::to_string(i)), seeds[i]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static_cast<void>(target->accepts({reinterpret_cast<const char*>(data), size}));
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  Dice dice(seed);
  // libFuzzer's own mutations know the words that the parsers compare with.
  if (dice.one_in(target->mutate == mutate_onnx ? 12 : 3)) return LLVMFuzzerMutate(data, size, most);
  const std::string& other = seeds[dice.seed() % seeds.size()];
  const std::string changed = target->mutate({data, data + size}, other, dice);
  if (changed.size() > most) return size;
  std::ranges::copy(changed, data);
  return changed.size();
}
// NOLINTEND(readability-identifier-naming)
