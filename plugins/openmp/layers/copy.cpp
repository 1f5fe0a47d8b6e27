// copy in tiles, so that a transpose uses up each cache line on both sides.
#include "layers/nest.hpp"
#include "layers/stage.hpp"
#include "layers/team.hpp"

namespace backplane::openmp::layers {
namespace {

class CopyPlan final : public plugin::Plan {
 public:
  CopyPlan(const plugin::Operand& source, const plugin::Operand& result, const Processor& processor)
      : source_(source),
        result_(result),
        tiling_({result, source}, tile_elements),
        copy_(find_copy(processor.instruction_set, source.type, result.type, tiling_.columns().strides[1])),
        team_(processor, tiling_.count(), 2 * count_of(result)) {}

  void prepare(const plugin::PlanInfo& info) override { team_.describe(info, "tiles"); }

  void execute(const plugin::Execution& call) override {
    const Offsets& rows = tiling_.rows().strides;
    const Offsets& columns = tiling_.columns().strides;
    team_.run([&](Index item, Index /*thread*/) {
      const auto [offsets, shape] = tiling_[item];
      copy_(call.data(source_) + offsets[1], call.data(result_) + offsets[0], {shape.rows, rows[1], rows[0]},
            {shape.columns, columns[1], columns[0]});
    });
  }

 private:
  static constexpr Index tile_elements = 4096;

  plugin::Operand source_;
  plugin::Operand result_;
  Tiling tiling_;
  conv::CopyMatrix copy_;
  Team team_;
};

}  // namespace

std::unique_ptr<plugin::Plan> plan_copy(plugin::Request& request, const Processor& processor) {
  const plugin::Operand source = request.operand("source");
  const plugin::Operand result = request.operand("result");
  if (!find_copy(processor.instruction_set, source.type, result.type, 0)) return nullptr;
  return std::make_unique<CopyPlan>(source, result, processor);
}

}  // namespace backplane::openmp::layers
