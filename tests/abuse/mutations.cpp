#include <fmt/core.h>

#include <limits>

#include "abuse/targets.hpp"

namespace backplane::tests {
namespace {

// From 0 to its size.
std::size_t place_in(std::string_view text, Dice& dice) {
  return static_cast<std::size_t>(dice.integer(0, std::ssize(text)));
}

struct Stretch {
  std::size_t begin;
  std::size_t size;
};

Stretch line_of(std::string_view text, Dice& dice) {
  const std::size_t begin = text.substr(0, place_in(text, dice)).rfind('\n') + 1;
  return {begin, std::min(text.find('\n', begin), text.size()) + 1 - begin};
}

// Empty if there is no digit from a random place on.
Stretch number_of(std::string_view text, Dice& dice) {
  constexpr std::string_view letters = "0123456789.-";
  const std::size_t digit = std::min(text.find_first_of("0123456789", place_in(text, dice)), text.size());
  const std::size_t begin = text.substr(0, digit).find_last_not_of(letters) + 1;
  return {begin, std::min(text.find_first_not_of(letters, digit), text.size()) - begin};
}

}  // namespace

std::int64_t edge_integer(Dice& dice) {
  if (!dice.one_in(3)) return dice.integer(-2, 6);
  if (dice.one_in(4)) {
    using Limits = std::numeric_limits<std::int64_t>;
    return dice.pick({Limits::min(), Limits::min() + 1, Limits::max() - 1, Limits::max()});
  }
  const int bits = dice.pick({3, 4, 8, 12, 16, 20, 26, 30, 31, 32, 40, 60, 62});
  return (dice.one_in(5) ? -1 : 1) * ((std::int64_t{1} << bits) + dice.integer(-1, 1));
}

double edge_real(Dice& dice) {
  using Limits = std::numeric_limits<double>;
  if (dice.one_in(3)) return static_cast<double>(edge_integer(dice));
  return (dice.one_in(5) ? -1 : 1) *
         dice.pick({0.0, 5e-324, 1e-300, 1e-100, 1e-38, 1e-9, 1e-3, 0.3, 0.5, 1.5, 1e3, 1e19, 3e38, 1e100,
                    Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
}

std::string mutate_bytes(std::string bytes, std::string_view other, Dice& dice) {
  // Headers are in front.
  const std::size_t at = place_in(std::string_view(bytes).substr(0, dice.pick({16U, 128U, ~0U})), dice);
  const auto count = static_cast<std::size_t>(dice.integer(1, 8));
  switch (dice.integer(0, 5)) {
    case 0: return bytes.erase(at, count);
    case 1: return bytes.insert(at, other.substr(place_in(other, dice), count));
    case 2: return bytes.erase(place_in(bytes, dice));
    case 3: return bytes.replace(at, count, count, dice.pick({'\0', '\x7F', '\xFF'}));
    default: return bytes.replace(at, 1, 1, static_cast<char>(dice.integer(0, 255)));
  }
}

std::string mutate_text(std::string text, std::string_view other, Dice& dice) {
  const Stretch line = line_of(text, dice);
  const Stretch number = number_of(text, dice);
  const Stretch theirs = line_of(other, dice);
  switch (dice.integer(0, 7)) {
    case 0: return text.erase(line.begin, line.size);
    case 1: return text.insert(line.begin, other.substr(theirs.begin, theirs.size));
    case 2: return mutate_bytes(std::move(text), other, dice);
    case 3:
    case 4: return text.replace(number.begin, number.size, fmt::format("{}", edge_real(dice)));
    default: return text.replace(number.begin, number.size, std::to_string(edge_integer(dice)));
  }
}

}  // namespace backplane::tests
