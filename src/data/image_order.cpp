#include "data/image_order.hpp"

#include "data/shuffle.hpp"

namespace trainer {

ImageOrder::ImageOrder(const Index& index, const LoaderOptions& options)
    : size_(index.size()), shuffles_(options.shuffle), seed_(options.seed) {
  if (!options.balance_classes) return;
  classes_ = index.images_by_class();
  std::erase_if(classes_, [](const auto& images) { return images.empty(); });
}

std::size_t ImageOrder::at(int epoch, std::size_t position) const {
  if (!shuffles_) return position;
  if (classes_.empty()) return shuffled_image(position, size_, seed_, epoch);
  Random random{balance_stream, seed_, static_cast<std::uint64_t>(epoch), position};
  const std::vector<std::uint32_t>& images = classes_[random.below(classes_.size())];
  return images[random.below(images.size())];
}

}  // namespace trainer
