#pragma once

#include <cstdio>
// libjpeg's header needs <cstdio> first.
#include <jpeglib.h>

#include <cstdint>
#include <exception>
#include <vector>

#include "data/images/huffman.hpp"

namespace trainer {

/// The file has to be decoded again, by libjpeg alone.
struct UnusualScan : std::exception {};

/// Makes libjpeg read a scan through HuffmanReader. The pixels are the same, or else reading them throws
/// UnusualScan.
class HuffmanHook {
 public:
  /// The hook sets a pointer that is no public interface, so other versions keep their own decoder.
  static constexpr bool knows_library =
      LIBJPEG_TURBO_VERSION_NUMBER >= 2'001'000 && LIBJPEG_TURBO_VERSION_NUMBER < 3'003'000;

  /// Both of these need a `codec` that has been started and has read no row.
  static bool suits(const jpeg_decompress_struct& codec);
  /// `codec` may not read rows once the hook is gone. If its rows are cropped, they start at `first_column`.
  HuffmanHook(jpeg_decompress_struct& codec, JDIMENSION first_column);
  HuffmanHook(const HuffmanHook&) = delete;
  HuffmanHook& operator=(const HuffmanHook&) = delete;

 private:
  struct Channel {
    HuffmanTable dc;
    HuffmanTable ac;
    std::int16_t last_dc = 0;
  };

  static boolean decode_mcu(j_decompress_ptr codec, JBLOCKROW* blocks);

  /// libjpeg hands this back as `codec->src`, which is how decode_mcu() finds the hook.
  struct Source : jpeg_source_mgr {
    HuffmanHook* hook;
  } source_;
  std::vector<Channel> channels_;
  HuffmanReader reader_;
  /// These count MCUs along a row. libjpeg uses the coefficients of those from `first_` up to `end_`.
  JDIMENSION first_;
  JDIMENSION end_;
  JDIMENSION column_ = 0;
};

}  // namespace trainer
