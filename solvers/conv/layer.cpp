#include <fmt/core.h>

#include <algorithm>
#include <backplane/convolution/layer.hpp>
#include <backplane/error.hpp>
#include <backplane/formats/file.hpp>
#include <charconv>
#include <map>
#include <sstream>

namespace backplane::convolution {
namespace {

constexpr std::string_view axis_letters = "dhw";
constexpr std::string_view axis_quantities = "iokspd";
// Far above any layer, and small enough that the arithmetic below cannot overflow.
constexpr std::int64_t largest_extent = std::int64_t{1} << 40;
constexpr std::int64_t largest_parameter = std::int64_t{1} << 20;

bool is_key(std::string_view key) {
  return key == "g" || key == "mb" || key == "ic" || key == "oc" ||
         (key.size() == 2 && axis_quantities.find(key[0]) != std::string_view::npos &&
          axis_letters.find(key[1]) != std::string_view::npos);
}

std::pair<std::int64_t, std::int64_t> range_of(std::string_view key) {
  switch (key[0]) {
    case 'p': return {-largest_parameter, largest_parameter};
    case 'd': return {0, largest_parameter};
    case 'k':
    case 's': return {1, largest_parameter};
    default: return {1, largest_extent};
  }
}

class DescriptorParser {
 public:
  explicit DescriptorParser(std::string_view text) : text_(text) {}

  Layer parse() && {
    while (skip("_ \t\r") && text_[at_] != '#') {
      if (text_[at_] == 'n') {
        read_name();
      } else {
        read_entry();
      }
    }
    const std::int64_t groups = layer_.options.groups = find("g").value_or(1);
    for (const char* key : {"ic", "oc"}) {
      if (need(key) % groups != 0)
        fail(entries_.at(key).at, fmt::format("{} groups do not divide {} channels", groups, need(key)));
    }
    layer_.x = {find("mb").value_or(2), need("ic")};
    layer_.w = {need("oc"), need("ic") / groups};
    for (const char axis : spatial_axes()) add_axis(axis);
    return std::move(layer_);
  }

 private:
  struct Entry {
    std::int64_t value;
    std::size_t at;
  };

  [[noreturn]] void fail(std::size_t at, const std::string& cause) const {
    constexpr std::size_t longest_quote = 120;
    throw InvalidInput(fmt::format("descriptor '{}', position {}: {}",
                                   text_.substr(0, std::min(longest_quote, text_.find('\r'))), at + 1,
                                   cause));
  }

  // Whether anything follows.
  bool skip(std::string_view letters) {
    at_ = std::min(text_.find_first_not_of(letters, at_), text_.size());
    return at_ < text_.size();
  }

  void read_entry() {
    const std::size_t begin = at_;
    skip("abcdefghijklmnopqrstuvwxyz");
    const std::string key(text_.substr(begin, std::max<std::size_t>(at_ - begin, 1)));
    if (!is_key(key)) {
      fail(begin,
           fmt::format(
               "{:?} is not a key; use g, mb, ic, oc, or one of i, o, k, s, p and d followed by d, h or w",
               key.substr(0, 16)));
    }
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error == std::errc::invalid_argument) fail(at_, fmt::format("{} needs a number", key));
    const auto [least, most] = range_of(key);
    if (error != std::errc() || value < least || value > most)
      fail(at_, fmt::format("{} must be from {} to {}", key, least, most));
    if (!entries_.emplace(key, Entry{value, begin}).second)
      fail(begin, fmt::format("{} is given twice", key));
    at_ = static_cast<std::size_t>(end - text_.data());
  }

  // The quotes are optional, because a shell removes them.
  void read_name() {
    const bool quoted = text_.substr(++at_).starts_with('"');
    const std::size_t begin = at_ + (quoted ? 1 : 0);
    const std::size_t end = text_.find_first_of(quoted ? "\"" : " \t\r#", begin);
    if (quoted && end == std::string_view::npos) fail(at_, "the name's closing quote is missing");
    std::string_view name = text_.substr(begin, end - begin);
    at_ = begin + name.size() + (quoted ? 1 : 0);
    if (skip("_ \t\r") && text_[at_] != '#') fail(at_, "the name must come last");

    const std::size_t star = name.rfind('*');
    if (star != std::string_view::npos) {
      const auto [stop, error] =
          std::from_chars(name.data() + star + 1, name.data() + name.size(), layer_.repeats);
      if (error != std::errc() || stop != name.data() + name.size() || layer_.repeats < 1) {
        fail(begin + star, "a repeat count of at least 1 must follow the *");
      }
    }
    layer_.name = name.substr(0, star);
  }

  [[nodiscard]] std::optional<std::int64_t> find(const std::string& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? std::nullopt : std::optional(found->second.value);
  }

  [[nodiscard]] std::int64_t need(const std::string& key) const {
    if (const auto value = find(key)) return *value;
    fail(text_.size(), fmt::format("{} is missing", key));
  }

  // The letter that describes each axis: depth alone is a cube, and height alone a square.
  [[nodiscard]] std::string spatial_axes() const {
    std::string given;
    for (const char axis : axis_letters) {
      if (std::ranges::any_of(axis_quantities,
                              [&](char quantity) { return entries_.contains({quantity, axis}); }))
        given += axis;
    }
    if (given == "d") return "ddd";
    if (given.empty() || given == "h") return "hh";
    return given[0] == 'd' ? "dhw" : given;
  }

  void add_axis(char axis) {
    const std::int64_t input = need({'i', axis});
    const std::int64_t taps = need({'k', axis});
    const std::int64_t stride = find({'s', axis}).value_or(1);
    const std::int64_t dilation = find({'d', axis}).value_or(0) + 1;
    const std::int64_t window = (taps - 1) * dilation + 1;
    const std::optional<std::int64_t> output = find({'o', axis});
    const std::int64_t low =
        find({'p', axis}).value_or(output ? ((*output - 1) * stride - input + window) / 2 : 0);
    const std::int64_t outputs = output.value_or((input - window + 2 * low) / stride + 1);
    if (outputs < 1) {
      fail(entries_.at({'k', axis}).at,
           fmt::format("the output is empty: the filter spans {}, and the padded input {}", window,
                       input + 2 * low));
    }
    if (std::abs(low) > largest_parameter) {
      fail(entries_.at({'o', axis}).at,
           fmt::format("that output needs a padding of {}, and the limit is {}", low, largest_parameter));
    }
    layer_.x.push_back(input);
    layer_.w.push_back(taps);
    layer_.options.stride.push_back(stride);
    layer_.options.dilation.push_back(dilation);
    layer_.options.padding.push_back(low);
    layer_.options.high_padding.push_back((outputs - 1) * stride + window - input - low);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::map<std::string, Entry> entries_;
  Layer layer_;
};

}  // namespace

Layer parse_descriptor(std::string_view text) { return DescriptorParser(text).parse(); }

std::string to_descriptor(const Layer& layer) {
  const ConvOptions& options = layer.options;
  const Dims y = layer.y();
  const int axes = y.size() - 2;
  std::map<char, std::string> parts;
  for (int axis = 0; axis < axes; ++axis) {
    const auto add = [&](char quantity, std::int64_t value) {
      parts[quantity] += fmt::format("{}{}{}", quantity, axis_letters[3 - axes + axis], value);
    };
    const std::int64_t window = (layer.w[axis + 2] - 1) * options.dilation[axis] + 1;
    const bool implied =
        y[axis + 2] == (layer.x[axis + 2] - window + 2 * options.padding[axis]) / options.stride[axis] + 1;
    add('i', layer.x[axis + 2]);
    add('k', layer.w[axis + 2]);
    if (!implied) add('o', y[axis + 2]);
    if (options.stride[axis] != 1) add('s', options.stride[axis]);
    if (options.padding[axis] != 0 || !implied) add('p', options.padding[axis]);
    if (options.dilation[axis] != 1) add('d', options.dilation[axis] - 1);
  }
  std::string text = options.groups == 1 ? "" : fmt::format("g{}", options.groups);
  text += fmt::format("mb{}ic{}{}oc{}{}{}{}{}{}", layer.x[0], layer.x[1], parts['i'], layer.w[0], parts['o'],
                      parts['k'], parts['s'], parts['p'], parts['d']);
  if (layer.name.empty() && layer.repeats == 1) return text;
  // A name with a quote in it was read without quotes, and the last star in one is taken for its count.
  const std::string_view quote = layer.name.find('"') == std::string::npos ? "\"" : "";
  const bool counted = layer.repeats != 1 || layer.name.find('*') != std::string::npos;
  return fmt::format("{0}n{1}{2}{3}{1}", text, quote, layer.name,
                     counted ? fmt::format("*{}", layer.repeats) : "");
}

std::vector<Layer> read_layer_list(const std::filesystem::path& path) {
  std::istringstream lines(formats::read_text(path));
  std::vector<Layer> layers;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::size_t first = line.find_first_not_of(" \t\r");
    if (first == std::string::npos || line[first] == '#') continue;
    try {
      layers.push_back(parse_descriptor(line));
    } catch (const InvalidInput& error) {
      throw InvalidInput(fmt::format("{}:{}: {}", path.string(), number, error.what()));
    }
  }
  if (layers.empty()) throw InvalidInput(fmt::format("{} lists no layer", path.string()));
  return layers;
}

}  // namespace backplane::convolution
