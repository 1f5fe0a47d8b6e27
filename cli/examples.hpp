#pragma once

#include <string>
#include <string_view>

namespace backplane::cli {

/// The end of the help of a command such as "compare heat", or of the program's for "".
std::string examples_of(std::string_view command);

}  // namespace backplane::cli
