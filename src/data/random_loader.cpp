#include <vector>

#include "data/loader.hpp"
#include "data/shuffle.hpp"

namespace trainer {
namespace {

class RandomLoader final : public Loader {
 public:
  RandomLoader(int image_size, int batch_size, int classes, std::uint64_t seed) {
    Random random{noise_stream, seed};
    const std::size_t image_bytes = std::size_t{3} * image_size * image_size;
    pixels_.resize(batch_size * image_bytes);
    for (std::uint8_t& value : pixels_) value = random.below(256);
    for (int i = 0; i < batch_size; ++i) {
      samples_.push_back({.offset = i * image_bytes,
                          .width = image_size,
                          .height = image_size,
                          .resized_width = image_size,
                          .resized_height = image_size,
                          .target = {.label = static_cast<int>(random.below(classes))}});
    }
  }

  void start(const BatchSequence&) override {}
  Batch next() override { return {pixels_.data(), samples_.data(), static_cast<int>(samples_.size())}; }
  std::size_t skipped_images() const override { return 0; }

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<Sample> samples_;
};

}  // namespace

std::unique_ptr<Loader> make_random_loader(int image_size, int batch_size, int classes, std::uint64_t seed) {
  return std::make_unique<RandomLoader>(image_size, batch_size, classes, seed);
}

}  // namespace trainer
