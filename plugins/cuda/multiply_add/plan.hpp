// The operation that measures the card's arithmetic peak.
#pragma once

#include <backplane/plugin/backend.hpp>
#include <memory>

#include "queue.hpp"

namespace backplane::cuda::multiply_add {

std::unique_ptr<plugin::Plan> plan(const Queue& queue, plugin::Request& request);

}  // namespace backplane::cuda::multiply_add
