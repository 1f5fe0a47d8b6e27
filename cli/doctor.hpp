#pragma once

#include "options.hpp"

namespace backplane::cli {

void add_doctor(const Command& program);

}  // namespace backplane::cli
