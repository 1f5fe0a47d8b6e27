#include "graph/executable.hpp"

#include <fmt/core.h>

#include <backplane/copy.hpp>
#include <backplane/profiler.hpp>

#include "graph/arena.hpp"

namespace backplane::detail {
namespace {

// For each step, the storages that no later one touches, but for those that are kept.
std::vector<std::vector<int>> last_uses(std::span<const Step> steps, std::vector<bool> kept) {
  std::vector<std::vector<int>> last(steps.size());
  for (std::size_t i = steps.size(); i-- > 0;) {
    for (const View& view : steps[i].operands) {
      if (!kept[view.storage]) last[i].push_back(view.storage);
      kept[view.storage] = true;
    }
  }
  return last;
}

// The steps between which each storage is needed. One that is part of another counts as that.
std::vector<Block> lifetimes(const Program& program) {
  const std::size_t end = program.steps.size();
  std::vector<Block> blocks(program.storages.size(), {.first = end});
  const auto touch = [&](int storage, std::size_t first, std::size_t last) {
    Block& block = blocks[storage];
    block = {program.storages[storage].bytes, std::min(block.first, first), std::max(block.last, last)};
  };
  for (std::size_t i = 0; i < end; ++i) {
    for (const View& view : program.steps[i].operands) touch(view.storage, i, i);
  }
  for (const View& view : program.outputs) touch(view.storage, end, end);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const Storage& storage = program.storages[i];
    if (storage.within >= 0) touch(storage.within, blocks[i].first, blocks[i].last);
    if (storage.within >= 0 || storage.lifetime != Lifetime::transient) blocks[i].bytes = 0;
  }
  return blocks;
}

// A plugin may decline in prepare what it could not judge quickly.
template <class Prepare>
Plan naming_layer(const Step& step, const Prepare& prepare) {
  const auto message = [&](const Error& error) {
    return fmt::format("'{}': {}", step.label.layers[0], error.what());
  };
  try {
    return prepare();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(message(error));
  } catch (const Unsupported& error) {
    throw Unsupported(message(error));
  }
}

Plan cached_plan(const Program& program, const Step& step) {
  return naming_layer(step, [&] { return step.operation.cached_plan(program.devices[step.device]); });
}

}  // namespace

Executable::Executable(Program program, Mode mode)
    : program_(std::move(program)), mode_(mode), memory_(program_.storages.size()) {
  compute_constants();
  if (mode_ == Mode::eager) {
    std::vector<bool> kept;
    kept.reserve(memory_.size());
    for (const Storage& storage : program_.storages) kept.push_back(storage.lifetime != Lifetime::transient);
    for (const View& view : program_.outputs) kept[view.storage] = true;
    released_ = last_uses(program_.steps, std::move(kept));
    return;
  }
  prepare();
  place_in_arenas();
  for (std::size_t i = 0; i < bound_.size(); ++i) {
    Bound& bound = bound_[i];
    for (const View& view : program_.steps[i].operands) bound.tensors.push_back(tensor(view));
    bound.bindings.assign(bound.tensors.begin(), bound.tensors.end());
  }
  if (program_.fallbacks.empty() && !bound_.empty()) replay_.emplace(program_.devices[0]);
}

Tensor Executable::tensor(const View& view) {
  Tensor& memory = memory_[view.storage];
  if (!memory) {
    const Storage& storage = program_.storages[view.storage];
    const Device& device = program_.devices[storage.device];
    memory = storage.values ? Tensor::from_host(device, *storage.values)
                            : Tensor::allocate(device, Type::u8, {storage.bytes});
  }
  return memory.view(view.layout, view.offset);
}

void Executable::dispatch(const Step& step) {
  std::vector<Tensor> tensors;
  tensors.reserve(step.operands.size());
  for (const View& view : step.operands) tensors.push_back(tensor(view));
  if (step.transfers()) {
    copy(tensors[0], tensors[1]);
  } else {
    cached_plan(program_, step).execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()));
  }
}

// Each constant is uploaded when it is first needed, and freed unless a run needs it.
void Executable::compute_constants() {
  const Scope scope("compute constants");
  std::vector<bool> kept(memory_.size());
  for (const View& view : program_.outputs) kept[view.storage] = true;
  for (const Step& step : program_.steps) {
    for (const View& view : step.operands) kept[view.storage] = true;
  }
  const auto released = last_uses(program_.setup, kept);
  for (std::size_t i = 0; i < released.size(); ++i) {
    dispatch(program_.setup[i]);
    for (const int storage : released[i]) memory_[storage] = {};
  }
  for (int i = 0; i < std::ssize(kept); ++i) {
    const Storage& storage = program_.storages[i];
    if (kept[i] && storage.values) tensor({i, Layout::dense(Type::u8, {storage.bytes})});
  }
  program_.setup = {};
}

void Executable::prepare() {
  const Scope scope("prepare operations");
  bound_.resize(program_.steps.size());
  for (std::size_t i = 0; i < bound_.size(); ++i) {
    const Step& step = program_.steps[i];
    if (step.transfers()) continue;
    // Only a plan that may pack its constants is this step's alone.
    if (std::ranges::count(step.operation.operands, Role::constant, &Operand::role) == 0) {
      bound_[i].plan = cached_plan(program_, step);
      continue;
    }
    Operation operation = step.operation;
    for (std::size_t j = 0; j < step.operands.size(); ++j) {
      if (operation.operands[j].role == Role::constant) operation.operands[j].data = tensor(step.operands[j]);
    }
    bound_[i].plan = naming_layer(step, [&] { return operation.prepare(program_.devices[step.device]); });
  }
}

void Executable::place_in_arenas() {
  const Scope scope("plan the arena");
  const std::vector<Block> values = lifetimes(program_);
  for (int device = 0; device < std::ssize(program_.devices); ++device) {
    std::vector<Block> blocks = values;  // and after them a workspace for each step
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (program_.storages[i].device != device) blocks[i].bytes = 0;
    }
    for (std::size_t i = 0; i < bound_.size(); ++i) {
      const std::optional<Plan>& plan = bound_[i].plan;
      blocks.push_back({plan && program_.steps[i].device == device ? plan->workspace_bytes() : 0, i, i});
    }
    const Arena arena = plan_arena(blocks, program_.devices[device].info().alignment);
    arena_bytes_ += arena.bytes;
    const Tensor whole = Tensor::allocate(program_.devices[device], Type::u8, {arena.bytes});
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (blocks[i].bytes == 0) continue;
      (i < values.size() ? memory_[i] : bound_[i - values.size()].workspace) =
          whole.slice(0, arena.offsets[i], arena.offsets[i] + blocks[i].bytes);
    }
  }
  for (std::size_t i = memory_.size(); i-- > 0;) {
    const Storage& part = program_.storages[i];
    if (part.within >= 0)
      memory_[i] = tensor({part.within, Layout::dense(Type::u8, {part.bytes}), part.offset});
  }
}

void Executable::enqueue(std::size_t step) {
  if (mode_ == Mode::eager) {
    dispatch(program_.steps[step]);
  } else if (const Bound& bound = bound_[step]; bound.plan) {
    bound.plan->execute(bound.bindings, {.workspace = &bound.workspace});
  } else {
    copy(bound.tensors[0], bound.tensors[1]);
  }
}

void Executable::release_after(std::size_t step) {
  if (mode_ == Mode::graph) return;
  for (const int storage : released_[step]) memory_[storage] = {};
}

void Executable::enqueue() {
  const auto all = [this] {
    for (std::size_t step = 0; step < program_.steps.size(); ++step) {
      enqueue(step);
      release_after(step);
    }
  };
  if (replay_) {
    replay_->enqueue(all);
  } else {
    all();
  }
}

Plan Executable::plan(std::size_t step) const {
  if (mode_ == Mode::graph) {
    if (const std::optional<Plan>& plan = bound_[step].plan) return *plan;
  }
  return cached_plan(program_, program_.steps[step]);
}

}  // namespace backplane::detail
