// Running a sample between guard bytes.
#pragma once

#include <deque>

#include "conformance/raw.hpp"
#include "conformance/sample.hpp"

namespace backplane::conformance {

/// Throws Declined if the plugin declines, and fails if its `supports` and `prepare` disagree. The constants
/// that prepare sees are overwritten afterwards, since a plan may not keep them.
Plan prepare(Trial& trial, const Sample& sample);

/// A plan's operands and workspace on its device, each in the middle of a region whose other bytes must stay
/// as they are. Nothing here waits for the queue.
class Rig {
 public:
  enum class Buffers { separate, shared };

  Rig(Plan plan, const Sample& sample, Buffers buffers = Buffers::separate);

  /// Begins a round, with these values, outputs full of NaN and a dirty workspace.
  void load(const Sample& sample);
  void execute(int times = 1) const;
  /// Ends the round.
  void fetch();

  /// Those so far, which the queue must have done.
  void forget_rounds() { rounds_.clear(); }
  void release_plan() { plan_.reset(); }
  /// With separate buffers, releases all but the outputs'. Returns their sizes.
  std::vector<std::int64_t> release_inputs();

  /// Once the queue has done a round. Fails if it wrote anything else.
  [[nodiscard]] std::map<std::string, Array> outputs(std::size_t round) const;
  /// Waits, and judges each round.
  void verify(const Trial& trial) const;
  /// Whether the last round left every byte as it was loaded.
  [[nodiscard]] bool untouched() const;

 private:
  struct Region {
    Operand operand;
    std::size_t begin = 0;  // these three are in bytes of a round's image
    std::size_t first_element = 0;
    std::size_t end = 0;
    std::size_t offset = 0;  // of `begin` in the buffer
    Tensor tensor;
    Tensor buffer;
  };
  struct Round {
    Round(const Device& device, std::size_t bytes, Sample given)
        : sample(std::move(given)), before(device, bytes), after(device, bytes) {}

    Sample sample;
    HostBytes before;
    HostBytes after;
  };

  static void require_intact(const Region& region, const Round& round);

  Device device_;
  std::optional<Plan> plan_;
  Properties properties_;
  std::vector<Region> regions_;  // the workspace is last
  std::deque<Round> rounds_;
};

/// Prepares, runs once, waiting at each stage, and returns the outputs without judging them.
std::map<std::string, Array> compute(Trial& trial, const Sample& sample, Properties* stated = nullptr);

/// The same, and judges them. Returns what the plan states.
Properties run_sample(Trial& trial, const Sample& sample);

/// Also runs the plan on other buffers with other values, and again for the same bits if it promises them.
void run_thoroughly(Trial& trial, const Sample& sample);

bool same_bits(const std::map<std::string, Array>& a, const std::map<std::string, Array>& b);

}  // namespace backplane::conformance
