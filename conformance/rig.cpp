#include "conformance/rig.hpp"

#include <algorithm>
#include <cfenv>
#include <cstring>

namespace backplane::conformance {
namespace {

// NaN in every floating-point type, so that a stray read shows in the answer.
constexpr std::byte poison{0xFF};
// Around outputs. It differs from the poison, which a kernel that runs past both ends would copy there.
constexpr std::byte guard{0xA5};
constexpr std::int64_t least_margin = 1024;

// Writes dense `values` into a view whose strides may be zero or negative.
void store(const Array& values, HostView to) {
  if (values.count() == 0) return;
  ConstHostView from = values.view();
  const std::int64_t size = size_of(values.type());
  for (int axis = 0; axis < to.layout.rank(); ++axis) {
    std::int64_t& stride = to.layout.strides[axis];
    if (stride == 0) from.layout.shape[axis] = to.layout.shape[axis] = stride = 1;
    if (stride > 0) continue;
    const std::int64_t last = to.layout.shape[axis] - 1;
    to.data += last * stride * size;
    from.data += last * from.layout.strides[axis] * size;
    stride = -stride;
    from.layout.strides[axis] *= -1;
  }
  copy(from, to);
}

// In a type whose copies keep every bit. The 16-bit ones are such already.
Layout as_bits(Layout layout) {
  const std::int64_t size = size_of(layout.type);
  if (size == 8) layout.type = Type::i64;
  if (size == 4) layout.type = Type::i32;
  if (size == 1) layout.type = Type::u8;
  return layout;
}

// Copies one element's worth of `byte` to each element.
void paint(std::byte* first, const Layout& layout, std::byte byte) {
  alignas(8) std::array<std::byte, 8> element{};
  element.fill(byte);
  const Layout bits = as_bits(layout);
  copy({element.data(), {bits.type, bits.shape, Dims::filled(bits.rank(), 0)}}, {first, bits});
}

Tensor place_constant(const Device& device, const Operand& operand, const Array& values) {
  const ByteRange reach = operand.layout.reach();
  // The first element gets the alignment that the operand states.
  const std::int64_t alignment = device.info().alignment;
  const std::int64_t first = (alignment - 1 - reach.begin) / alignment * alignment + operand.alignment;
  Array image(Type::u8, {first + reach.end});
  store(values, {image.bytes().data() + first, operand.layout});
  return Tensor::from_host(device, image).view(operand.layout, first);
}

void require_float_mode() {
  const volatile float tiny = 0x1p-140F;
  require(static_cast<double>(tiny * 2) > 0,
          "it left the caller's thread flushing subnormal numbers to zero");
  require(std::fegetround() == FE_TONEAREST, "it changed the rounding mode of the caller's thread");
}

void run_round(const Device& device, Rig& rig, const Sample& sample) {
  rig.load(sample);
  device.synchronize();
  rig.execute();
  device.synchronize();
  rig.fetch();
  device.synchronize();
  require_float_mode();
}

// Devices of little alignment cannot be asked for more.
Operation within_alignment(Operation operation, const Device& device) {
  for (Operand& operand : operation.operands)
    operand.alignment = std::min(operand.alignment, device.info().alignment);
  return operation;
}

}  // namespace

Plan prepare(Trial& trial, const Sample& sample) {
  trial.begin(describe(sample));
  Operation operation = within_alignment(sample.operation, trial.device);
  const Support support = operation.supports(trial.device);
  for (Operand& operand : operation.operands) {
    if (operand.role == Role::constant)
      operand.data = place_constant(trial.device, operand, sample.values.at(operand.name));
  }
  std::optional<Plan> plan;
  try {
    plan = operation.prepare(trial.device);
  } catch (const Unsupported& error) {
    require(!support, "supports accepts what prepare declines: {}", error.what());
    throw Declined(support.reason);
  }
  require(support.supported, "prepare accepts what supports declines: {}", support.reason);
  for (const Operand& operand : operation.operands) {
    if (!operand.data || operand.layout.count() == 0) continue;
    const ByteRange reach = operand.layout.reach();
    operand.data.view(Layout::dense(Type::u8, {reach.size()}), reach.begin)
        .fill(std::to_integer<int>(poison));
  }
  for (const auto& [name, value] : plan->properties()) {
    const bool yes_or_no = name == "deterministic" || name == "tensor_cores";
    require(!yes_or_no || value == "yes" || value == "no", "its plan's {} is '{}', not yes or no", name,
            value);
    if (name.ends_with("_of_nan") || (yes_or_no && (value == "yes") == (name == "tensor_cores")))
      trial.stated[name] = value;
  }
  return *plan;
}

Rig::Rig(Plan plan, const Sample& sample, Buffers buffers)
    : device_(plan.device()), properties_(plan.properties()) {
  for (Operand operand : within_alignment(sample.operation, device_).operands) {
    operand.layout = plan.layout(operand.name);
    regions_.push_back({.operand = std::move(operand)});
  }
  regions_.push_back({.operand = {"the workspace", Layout::dense(Type::u8, {plan.workspace_bytes()})}});
  plan_ = std::move(plan);

  const std::int64_t margin = std::max(least_margin, device_.info().alignment);
  const auto whole = [&](std::int64_t bytes) { return (bytes + margin - 1) / margin * margin; };
  std::size_t bytes = 0;
  for (Region& region : regions_) {
    const ByteRange reach = region.operand.layout.reach();
    const std::int64_t lead = margin + whole(-reach.begin) + region.operand.alignment;
    region.begin = bytes;
    region.first_element = bytes + lead;
    region.end = bytes += whole(lead + reach.end) + margin;
  }
  const auto allocate = [&](std::size_t size) {
    return Tensor::allocate(device_, Type::u8, {static_cast<std::int64_t>(size)});
  };
  const Tensor arena = buffers == Buffers::shared ? allocate(bytes) : Tensor();
  for (Region& region : regions_) {
    region.buffer = arena ? arena : allocate(region.end - region.begin);
    region.offset = arena ? region.begin : 0;
    region.tensor =
        region.buffer.view(region.operand.layout,
                           static_cast<std::int64_t>(region.offset + region.first_element - region.begin));
  }
}

void Rig::load(const Sample& sample) {
  HostBytes& image = rounds_.emplace_back(device_, regions_.back().end, sample).before;
  const Raw raw(device_);
  for (const Region& region : regions_) {
    const Operand& operand = region.operand;
    const std::span bytes(&image[region.begin], region.end - region.begin);
    const bool written = operand.role == Role::output || &region == &regions_.back();
    std::memset(bytes.data(), std::to_integer<int>(written ? guard : poison), bytes.size());
    if (const auto given = sample.values.find(operand.name); given != sample.values.end()) {
      store(given->second, {&image[region.first_element], operand.layout});
    } else {
      paint(&image[region.first_element], operand.layout, poison);
    }
    raw.upload(region.buffer, region.offset, bytes);
  }
}

void Rig::execute(int times) const {
  std::vector<Plan::Binding> tensors;
  for (const Region& region : std::span(regions_).first(regions_.size() - 1))
    tensors.emplace_back(region.tensor);
  require(plan_.has_value(), "the plan has been released");
  for (int time = 0; time < times && plan_; ++time)
    plan_->execute(tensors, {.steps = rounds_.back().sample.steps, .workspace = &regions_.back().tensor});
}

void Rig::fetch() {
  const Raw raw(device_);
  for (const Region& region : regions_) {
    if (!region.buffer) continue;
    raw.download({&rounds_.back().after[region.begin], region.end - region.begin}, region.buffer,
                 region.offset);
  }
}

std::vector<std::int64_t> Rig::release_inputs() {
  std::vector<std::int64_t> sizes;
  for (Region& region : regions_) {
    if (region.operand.role == Role::output) continue;
    sizes.push_back(region.buffer.shape()[0]);
    region.tensor = region.buffer = {};
  }
  return sizes;
}

void Rig::require_intact(const Region& region, const Round& round) {
  const Operand& operand = region.operand;
  const bool is_input = operand.role != Role::output && round.sample.values.contains(operand.name);
  const std::byte* before = &round.before[region.begin];
  std::vector<std::byte> after(&round.after[region.begin], round.after.data() + region.end);
  const auto first = static_cast<std::int64_t>(region.first_element - region.begin);
  if (!is_input) copy({before + first, as_bits(operand.layout)}, {&after[first], as_bits(operand.layout)});
  if (std::memcmp(after.data(), before, after.size()) == 0) return;

  const std::int64_t byte = std::mismatch(after.begin(), after.end(), before).first - after.begin() - first;
  const ByteRange reach = operand.layout.reach();
  require(byte >= reach.begin, "it wrote before {}, at byte {} from its start", operand.name,
          byte - reach.begin);
  require(byte < reach.end, "it wrote past {}, at byte {} from its end", operand.name, byte - reach.end);
  require(is_input, "it wrote between the elements of {}, at byte {}", operand.name, byte);
  fail("it changed the input {}, at byte {}", operand.name, byte);
}

std::map<std::string, Array> Rig::outputs(std::size_t round) const {
  const Round& done = rounds_.at(round);
  std::map<std::string, Array> found;
  for (const Region& region : regions_) {
    if (!region.buffer) continue;
    require_intact(region, done);
    const Layout& layout = region.operand.layout;
    if (region.operand.role != Role::output) continue;
    Array& values = found[region.operand.name] = Array(layout.type, layout.shape);
    copy({&done.after[region.first_element], as_bits(layout)},
         {values.bytes().data(), as_bits(values.view().layout)});
  }
  return found;
}

void Rig::verify(const Trial& trial) const {
  device_.synchronize();
  for (std::size_t round = 0; round < rounds_.size(); ++round)
    judge(trial, rounds_[round].sample, outputs(round), properties_);
}

bool Rig::untouched() const { return std::ranges::equal(rounds_.back().before, rounds_.back().after); }

bool same_bits(const std::map<std::string, Array>& a, const std::map<std::string, Array>& b) {
  return std::ranges::all_of(a, [&](const auto& entry) {
    return std::ranges::equal(entry.second.bytes(), b.at(entry.first).bytes());
  });
}

std::map<std::string, Array> compute(Trial& trial, const Sample& sample, Properties* stated) {
  const Plan plan = prepare(trial, sample);
  if (stated) *stated = plan.properties();
  Rig rig(plan, sample, trial.dice.pick({Rig::Buffers::separate, Rig::Buffers::shared}));
  run_round(trial.device, rig, sample);
  return rig.outputs(0);
}

Properties run_sample(Trial& trial, const Sample& sample) {
  Properties stated;
  const auto outputs = compute(trial, sample, &stated);
  judge(trial, sample, outputs, stated);
  return stated;
}

void run_thoroughly(Trial& trial, const Sample& sample) {
  const Plan plan = prepare(trial, sample);
  const Properties& stated = plan.properties();
  require(stated.contains("implementation"), "its plan does not set the property \"implementation\"");
  Rig first(plan, sample, Rig::Buffers::separate);
  run_round(trial.device, first, sample);
  first.verify(trial);

  trial.begin(describe(sample) + "; the plan's second run, with other buffers and values");
  Sample other = sample;
  other.randomize(trial.dice);
  Rig second(plan, other, Rig::Buffers::shared);
  run_round(trial.device, second, other);
  second.verify(trial);

  const auto promise = stated.find("deterministic");
  if (sample.operation.name != "heat" && (promise == stated.end() || promise->second != "yes")) return;
  trial.begin(describe(sample) + "; the plan's third run, as the first");
  run_round(trial.device, first, sample);
  require(same_bits(first.outputs(0), first.outputs(1)),
          "the same call gave other bits, though the plan is to be deterministic");
}

}  // namespace backplane::conformance
