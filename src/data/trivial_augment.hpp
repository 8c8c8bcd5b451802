// TrivialAugment (Müller and Hutter, 2021), with the ranges of torchvision's TrivialAugmentWide and bilinear
// interpolation, as torchvision's references use it.
#pragma once

#include "data/images/pixel_editor.hpp"
#include "support/random.hpp"

namespace trainer {

/// One image's draw.
struct TrivialAugment {
  enum class Operation {
    identity,
    shear_x,
    shear_y,
    translate_x,
    translate_y,
    rotate,
    brightness,
    color,
    contrast,
    sharpness,
    posterize,
    solarize,
    autocontrast,
    equalize
  };
  static constexpr int operations = 14;
  static constexpr int highest_strength = 30;

  static TrivialAugment draw(Random& random);
  void apply(PixelEditor& editor, PixelEditor::Pixels image) const;

  Operation operation = Operation::identity;
  int strength = 0;
  bool is_negative = false;  ///< It matters to the operations that have two directions.
};

}  // namespace trainer
