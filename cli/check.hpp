#pragma once

#include "options.hpp"

namespace backplane::cli {

/// The command `check`.
void add_check(const Command& program);

}  // namespace backplane::cli
