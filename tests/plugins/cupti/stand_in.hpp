// A stand-in for the parts of CUPTI and the driver that need a card. It follows the order of calls that
// NVIDIA's manual gives, and refuses any other. Context and stream handles are their numbers.
#pragma once

#include <cstdint>
#include <string>

namespace backplane::stand_in {

/// For tests to set and to read.
struct Card {
  std::string chip = "GH100";
  bool library_missing = false;
  bool counters_forbidden = false;
  bool another_tool = false;
  std::size_t dropped_records = 0;

  int kinds_enabled = 0;
  int buffers_held = 0;
  int flushes = 0;
  int counter_objects = 0;  ///< subscribers, initializations and range profilers
};

Card& card();

struct Work {
  /// "DtoD", "HtoD" and "fill" stand for copies and a memset.
  std::string symbol;
  std::int64_t nanoseconds = 0;  ///< every metric has this value too; 0 is a kernel that has not finished
  std::uint32_t context = 1;
  std::uint32_t stream = 0;
  bool in_graph = false;  ///< so that no callback tells of it
};

void make_current(std::uint32_t context);
/// These two together run it.
void trace(const Work& work);
void count(const Work& work);

}  // namespace backplane::stand_in
