// A whole backend in C++17: heat on a grid of one material with any boundary, and copy, in the host's memory.
#include <backplane/plugin.hpp>
#include <backplane/plugin/copy.hpp>
#include <backplane/plugin/heat.hpp>

namespace {

namespace plugin = backplane::plugin;

class Heat final : public plugin::Plan {
 public:
  // HeatMaterials is not read, so a problem that has them is declined with the reason.
  explicit Heat(plugin::Request& request) : grid_(request), exchange_(request) {}

  void prepare(const plugin::PlanInfo& info) override {
    const std::int64_t* n = grid_.u.extents;
    info.set_workspace(static_cast<std::size_t>(n[0] * n[1] * n[2]) * plugin::element_size(grid_.u.type));
    info.set("implementation", "plain loops in C++");
  }

  void execute(const plugin::Execution& call) override {
    grid_.u.type == BP_F32 ? advance<float>(call) : advance<double>(call);
  }

 private:
  using Index = std::array<std::int64_t, 3>;

  template <class T>
  struct View {
    T* first;
    const std::int64_t* strides;
    T& operator[](const Index& at) const {
      return first[at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2]];
    }
  };

  // The steps write the result and the workspace by turns, so that the last writes the result.
  template <class T>
  void advance(const plugin::Execution& call) const {
    const std::int64_t* n = grid_.u.extents;
    const Index dense{n[1] * n[2], n[2], 1};
    const View<T> spare{call.workspace<T>(), dense.data()};
    const View<T> result{call.data<T>(grid_.result), grid_.result.strides};
    View<T> from{call.data<T>(grid_.u), grid_.u.strides};
    for (std::int64_t left = call.steps(); left > 0; --left) {
      const View<T> to = left % 2 == 1 ? result : spare;
      for (std::int64_t x = 0; x < n[0]; ++x) {
        for (std::int64_t y = 0; y < n[1]; ++y) {
          for (std::int64_t z = 0; z < n[2]; ++z) to[{x, y, z}] = stepped(from, {x, y, z});
        }
      }
      from = to;
    }
  }

  template <class T>
  [[nodiscard]] T stepped(const View<T>& u, const Index& at) const {
    const double centre = u[at];
    double gain = exchange_.heating;
    for (std::size_t face = 0; face < 6; ++face) {
      const std::size_t axis = face / 2;
      const std::int64_t extent = grid_.u.extents[axis];
      const double weight = grid_.weights[axis];
      Index next = at;
      next[axis] += face % 2 == 0 ? -1 : 1;
      if (exchange_.periodic[axis] != 0) next[axis] = (next[axis] + extent) % extent;
      if (next[axis] >= 0 && next[axis] < extent) {
        gain += weight * (u[next] - centre);
      } else {
        gain +=
            exchange_.flux[face] + exchange_.conductance(face, weight) * (exchange_.ambient[face] - centre);
      }
    }
    return static_cast<T>(centre + gain);
  }

  plugin::HeatGrid grid_;
  plugin::HeatExchange exchange_;
};

class Device final : public plugin::HostDevice {
  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    if (request.name() == "heat") return std::make_unique<Heat>(request);
    if (request.name() == "copy") return std::make_unique<plugin::HostCopyPlan>(request);
    request.decline_operation();
  }
};

struct Backend final : plugin::Backend<Device> {
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    request.properties.set("threads", "1");
    return std::make_unique<Device>();
  }
};

}  // namespace

BACKPLANE_PLUGIN(Backend)
