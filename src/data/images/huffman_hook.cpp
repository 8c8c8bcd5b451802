#include "data/images/huffman_hook.hpp"

#include <cstddef>
#include <cstring>
#include <span>

namespace trainer {
namespace {

/// This is how jpeg_entropy_decoder starts. It is declared in jpegint.h, which not every package installs.
struct EntropyMethods {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

HuffmanTable table_of(HuffmanTable::Kind kind, const JHUFF_TBL& table) {
  return {kind, std::span(table.bits).subspan<1>(), table.huffval};
}

JDIMENSION mcu_width(const jpeg_decompress_struct& codec) {
  return DCTSIZE * (codec.num_components == 1 ? 1 : codec.max_h_samp_factor);
}

}  // namespace

bool HuffmanHook::suits(const jpeg_decompress_struct& codec) {
  return knows_library && codec.progressive_mode == FALSE && codec.arith_code == FALSE &&
         codec.restart_interval == 0 && codec.comps_in_scan == codec.num_components &&
         codec.input_scan_number == 1;
}

HuffmanHook::HuffmanHook(jpeg_decompress_struct& codec, JDIMENSION first_column)
    : source_{*codec.src, this},
      reader_({reinterpret_cast<const char*>(codec.src->next_input_byte), codec.src->bytes_in_buffer}),
      first_(first_column / mcu_width(codec)),
      end_((first_column + codec.output_width - 1) / mcu_width(codec) + 1) {
  channels_.reserve(codec.comps_in_scan);
  for (const jpeg_component_info* channel : std::span(codec.cur_comp_info, codec.comps_in_scan)) {
    channels_.push_back({table_of(HuffmanTable::Kind::dc, *codec.dc_huff_tbl_ptrs[channel->dc_tbl_no]),
                         table_of(HuffmanTable::Kind::ac, *codec.ac_huff_tbl_ptrs[channel->ac_tbl_no])});
  }
  codec.src = &source_;
  reinterpret_cast<EntropyMethods*>(codec.entropy)->decode_mcu = decode_mcu;
}

boolean HuffmanHook::decode_mcu(j_decompress_ptr codec, JBLOCKROW* blocks) {
  HuffmanHook& self = *static_cast<Source*>(codec->src)->hook;
  // libjpeg passes no blocks for the rows that it skips.
  const bool is_wanted = blocks != nullptr && self.column_ >= self.first_ && self.column_ < self.end_;
  if (++self.column_ == codec->MCUs_per_row) self.column_ = 0;
  for (int i = 0; i < codec->blocks_in_MCU; ++i) {
    Channel& channel = self.channels_[codec->MCU_membership[i]];
    JCOEF* const block = is_wanted ? *blocks[i] : nullptr;
    if (!self.reader_.read_block(channel.dc, channel.ac, channel.last_dc, block)) throw UnusualScan();
  }
  return TRUE;
}

}  // namespace trainer
