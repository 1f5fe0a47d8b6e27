#include <fmt/core.h>

#include <algorithm>
#include <backplane/error.hpp>
#include <backplane/formats/idx.hpp>
#include <backplane/network/dataset.hpp>
#include <backplane/text.hpp>

namespace backplane::network {
namespace {

namespace fs = std::filesystem;

// Empty if there is none. Some unpackers leave a dot in place of the second dash.
fs::path find_file(const fs::path& folder, std::string_view part, std::string_view content, int rank) {
  for (const char* suffix : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      fs::path path = folder / fmt::format("{}-{}{}idx{}-ubyte{}", part, content, separator, rank, suffix);
      if (std::error_code ignored; is_regular_file(path, ignored)) return path;
    }
  }
  return {};
}

std::optional<Examples> read_part(const fs::path& folder, std::string_view part,
                                  std::vector<fs::path>& files) {
  const fs::path images = find_file(folder, part, "images", 3);
  const fs::path labels = find_file(folder, part, "labels", 1);
  if (images.empty() && labels.empty()) return std::nullopt;
  if (images.empty() || labels.empty()) {
    throw InvalidInput(fmt::format("{} has no {}-{}-ubyte, gzipped or not, beside it",
                                   (images.empty() ? labels : images).string(), part,
                                   images.empty() ? "images-idx3" : "labels-idx1"));
  }
  Examples examples{formats::read_idx(images), formats::read_idx(labels)};
  const Dims& shape = examples.images.shape();
  if (shape.size() != 3 || shape[1] == 0 || shape[2] == 0)
    throw InvalidInput(
        fmt::format("{} is {}; images are [count, height, width]", images.string(), to_string(shape)));
  if (examples.labels.shape() != Dims{shape[0]}) {
    throw InvalidInput(fmt::format("{} has {}, but {} is {}", images.string(),
                                   format_count(shape[0], "image"), labels.string(),
                                   to_string(examples.labels.shape())));
  }
  files.insert(files.end(), {images, labels});
  return examples;
}

Examples part_of(const Examples& all, std::int64_t begin, std::int64_t end) {
  return {{all.images.view().slice(0, begin, end), Type::u8},
          {all.labels.view().slice(0, begin, end), Type::u8}};
}

}  // namespace

std::int64_t Dataset::classes() const {
  std::int64_t count = 0;
  for (const Examples* examples : {&training, &held_out}) {
    for (const std::uint8_t label : examples->labels.values<std::uint8_t>())
      count = std::max<std::int64_t>(count, label + 1);
  }
  return count;
}

Dataset read_dataset(const fs::path& folder, std::optional<std::int64_t> holdout) {
  if (std::error_code ignored; !is_directory(folder, ignored)) {
    throw InvalidInput(fmt::format(
        "{} is not a folder{}", folder.string(),
        folder == default_dataset_folder ? "; install dataset-fashion-mnist, or name one with --data" : ""));
  }
  Dataset data;
  std::optional<Examples> training = read_part(folder, "train", data.files);
  std::optional<Examples> test = training && holdout ? std::nullopt : read_part(folder, "t10k", data.files);
  if (!training) std::swap(training, test);
  if (!training) {
    throw InvalidInput(
        fmt::format("{} has neither train-images-idx3-ubyte nor t10k-images-idx3-ubyte, gzipped or not",
                    folder.string()));
  }

  const std::int64_t count = training->count();
  const std::int64_t kept = holdout.value_or(test ? 0 : count / 10);
  if (kept < 0 || kept >= count) {
    throw InvalidInput(fmt::format("{} has {}, which leaves none to train on when {} are held out",
                                   data.files.front().string(), format_count(count, "image"),
                                   format_count(kept)));
  }
  if (test && test->images.view().slice(0, 0, 0).layout.shape !=
                  training->images.view().slice(0, 0, 0).layout.shape) {
    throw InvalidInput(fmt::format("{} is {} and {} is {}; their images must have one size",
                                   data.files[0].string(), to_string(training->images.shape()),
                                   data.files[2].string(), to_string(test->images.shape())));
  }
  data.held_out = test ? std::move(*test) : part_of(*training, count - kept, count);
  data.training = kept == 0 ? std::move(*training) : part_of(*training, 0, count - kept);
  return data;
}

}  // namespace backplane::network
