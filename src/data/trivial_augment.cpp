#include "data/trivial_augment.hpp"

#include <cmath>

namespace trainer {

TrivialAugment TrivialAugment::draw(Random& random) {
  return {static_cast<Operation>(random.below(operations)),
          static_cast<int>(random.below(highest_strength + 1)), random.below(2) == 1};
}

void TrivialAugment::apply(PixelEditor& editor, PixelEditor::Pixels image) const {
  const auto up_to = [&](double most) { return most * strength / highest_strength; };
  const int sign = is_negative ? -1 : 1;
  const double shear = sign * up_to(0.99);
  const int distance = sign * static_cast<int>(up_to(32));
  const auto factor = static_cast<float>(1 + sign * up_to(0.99));
  switch (operation) {
    case Operation::identity:
      return;
    case Operation::shear_x:
      return editor.transform(image, {1, shear, 0, 0, 1, 0});
    case Operation::shear_y:
      return editor.transform(image, {1, 0, 0, shear, 1, 0});
    case Operation::translate_x:
      return editor.shift(image, distance, 0);
    case Operation::translate_y:
      return editor.shift(image, 0, distance);
    case Operation::rotate:
      return editor.rotate(image, sign * up_to(135));
    case Operation::brightness:
      return PixelEditor::adjust_brightness(image, factor);
    case Operation::color:
      return PixelEditor::adjust_color(image, factor);
    case Operation::contrast:
      return PixelEditor::adjust_contrast(image, factor);
    case Operation::sharpness:
      return editor.adjust_sharpness(image, factor);
    case Operation::posterize:
      return PixelEditor::posterize(image, 8 - static_cast<int>(std::lround(up_to(6))));
    case Operation::solarize:
      return PixelEditor::solarize(image, 255 - up_to(255));
    case Operation::autocontrast:
      return PixelEditor::autocontrast(image);
    case Operation::equalize:
      return PixelEditor::equalize(image);
  }
}

}  // namespace trainer
