// Helpers that write small splits to disk and summarize what a loader reads from them.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "data/dataset.hpp"
#include "data/images/decode.hpp"
#include "data/loader.hpp"
#include "model/resample.hpp"
#include "support/checksum.hpp"
#include "support/error.hpp"
#include "support/random.hpp"

namespace trainer {

namespace fs = std::filesystem;

inline std::string noise_jpeg(std::uint64_t seed, int width = 24, int height = 20) {
  Image image{width, height, std::vector<std::uint8_t>(3 * width * height)};
  Random random{seed};
  for (std::uint8_t& value : image.pixels) value = random.below(256);
  return encode_jpeg(image);
}

/// Gives each test an empty folder.
class SplitTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "trainer-data-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    root = pattern;
  }
  void TearDown() override { fs::remove_all(root); }

  void put(const std::string& name, std::string_view bytes = "") const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << bytes;
  }

  /// Writes train/{a,b,c}/N.jpg, where image N is of class N % 3.
  Dataset make_split(int images) const {
    for (int i = 0; i < images; ++i) {
      put("train/" + std::string(1, "abc"[i % 3]) + "/" + std::to_string(i) + ".jpg", noise_jpeg(i));
    }
    return Dataset::open(root / "train");
  }

  fs::path root;
};

inline LoaderOptions training_options(int batch_size, int threads = 1) {
  return {.image_size = 16,
          .batch_size = batch_size,
          .transform = Transform::random_crop,
          .shuffle = true,
          .seed = 7,
          .threads = threads};
}

/// Returns a checksum of each sample's label and network input.
inline std::vector<std::uint64_t> inputs(Loader& loader, const BatchSequence& sequence, int image_size = 16) {
  Resampler resampler(image_size);
  std::vector<float> input(3 * image_size * image_size);
  std::vector<std::uint64_t> sums;
  loader.start(sequence);
  for (std::size_t k = 0; k < sequence.batches; ++k) {
    const Batch batch = loader.next();
    for (const Sample& sample : std::span(batch.samples, batch.size)) {
      resampler.normalize(sample, batch.pixels, 0, image_size, input.data());
      sums.push_back(checksum(std::as_bytes(std::span(input)), sample.target.label));
    }
  }
  return sums;
}

inline std::vector<std::uint64_t> epoch_inputs(const Dataset& dataset) {
  return inputs(*make_loader(dataset, training_options(1)), {.stride = 1, .batches = dataset.size()});
}

/// Passes if `action` throws an InputError whose message holds `text`.
inline testing::AssertionResult refuses(const std::function<void()>& action, std::string_view text) {
  try {
    action();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace trainer
