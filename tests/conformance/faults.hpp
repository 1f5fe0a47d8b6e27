// A plugin with a queue, which has the fault that its file is named after. Under any other name it is sound.
#pragma once

#include <backplane/plugin.hpp>
#include <functional>
#include <memory>
#include <string_view>

namespace backplane::faulty {

bool has(std::string_view fault);

using Enqueue = std::function<void(std::function<void()>)>;

/// The reference's operations, with the faults that lie in a plan.
std::unique_ptr<plugin::Plan> plan(plugin::Request& request, int threads, Enqueue enqueue);

}  // namespace backplane::faulty
