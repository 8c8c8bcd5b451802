#include "data/images/decode.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>
// libjpeg's header needs <cstdio> first.
#include <jpeglib.h>

#include "data/images/bad_image.hpp"
#include "data/shuffle.hpp"
#include "data/splits.hpp"
#include "data/transform.hpp"

namespace trainer {
namespace {

enum class Coding { baseline, fitted_codes, restart_markers, scan_for_each_channel, progressive };

struct JpegKind {
  J_COLOR_SPACE colours;
  /// These are the horizontal and vertical sampling factors of the first two channels.
  std::array<int, 4> sampling;
};

const std::vector<JpegKind> jpeg_kinds{
    {JCS_YCbCr, {1, 1, 1, 1}},     {JCS_YCbCr, {2, 1, 1, 1}},     {JCS_YCbCr, {1, 2, 1, 1}},
    {JCS_YCbCr, {2, 2, 1, 1}},     {JCS_YCbCr, {4, 1, 1, 1}},     {JCS_YCbCr, {1, 4, 1, 1}},
    {JCS_YCbCr, {4, 2, 1, 1}},     {JCS_YCbCr, {3, 1, 1, 1}},     {JCS_YCbCr, {2, 2, 2, 1}},
    {JCS_YCbCr, {4, 1, 2, 1}},     {JCS_YCbCr, {1, 1, 2, 2}},     {JCS_RGB, {1, 1, 1, 1}},
    {JCS_GRAYSCALE, {1, 1, 1, 1}}, {JCS_GRAYSCALE, {2, 2, 1, 1}}, {JCS_CMYK, {1, 1, 1, 1}},
    {JCS_YCCK, {2, 2, 1, 1}}};

/// libjpeg's own error handler ends the program, which fails the test.
std::string noise_jpeg_of_kind(const JpegKind& kind, Coding coding, int width, int height, Random& random) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&codec);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&codec, &bytes, &size);
  const bool has_black = kind.colours == JCS_CMYK || kind.colours == JCS_YCCK;
  codec.image_width = width;
  codec.image_height = height;
  codec.input_components = has_black ? 4 : 3;
  codec.in_color_space = has_black ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&codec);
  jpeg_set_colorspace(&codec, kind.colours);
  jpeg_set_quality(&codec, 95, TRUE);
  for (std::size_t channel = 0; channel < 2; ++channel) {
    codec.comp_info[channel].h_samp_factor = kind.sampling[2 * channel];
    codec.comp_info[channel].v_samp_factor = kind.sampling[2 * channel + 1];
  }
  std::vector<jpeg_scan_info> scans(codec.num_components);
  for (int channel = 0; channel < codec.num_components; ++channel) scans[channel] = {1, {channel}, 0, 63};
  if (coding == Coding::scan_for_each_channel) {
    codec.scan_info = scans.data();
    codec.num_scans = codec.num_components;
  }
  if (coding == Coding::fitted_codes) codec.optimize_coding = TRUE;
  if (coding == Coding::restart_markers) codec.restart_interval = 3;
  if (coding == Coding::progressive) jpeg_simple_progression(&codec);

  jpeg_start_compress(&codec, TRUE);
  std::vector<JSAMPLE> values(std::size_t{4} * width);
  for (int y = 0; y < height; ++y) {
    // The noise fades down the image, so that blocks range from full to nearly empty.
    for (JSAMPLE& value : values) value = random.below(256 >> (y / 16 % 8));
    JSAMPROW row = values.data();
    EXPECT_EQ(jpeg_write_scanlines(&codec, &row, 1), 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

std::vector<std::uint8_t> cut_from_whole(const std::string& file, const Region& region, int orientation = 1) {
  ImageHeader header = inspect_image(file);
  header.orientation = orientation;
  Image whole;
  decode_image(file, header, whole);
  std::vector<std::uint8_t> pixels;
  for (int y = region.y; y < region.y + region.height; ++y) {
    const auto row = whole.pixels.begin() + 3 * (y * whole.width + region.x);
    pixels.insert(pixels.end(), row, row + 3 * region.width);
  }
  return pixels;
}

/// Overwrites some of the last rows' data with a marker that has no place there.
std::string damaged_near_the_end(std::string file) { return file.replace(file.size() - 40, 2, "\xff\xd3"); }

TEST(PartialDecoding, GivesThePixelsOfAWholeDecodeAndWritesNoOthers) {
  Random random{1};
  const auto below = [&](int bound) { return static_cast<int>(random.below(bound)); };
  for (std::size_t kind = 0; kind < jpeg_kinds.size(); ++kind) {
    for (int variant = 0; variant < 12; ++variant) {
      const int width = 1 + below(100), height = 1 + below(80);
      const std::string file =
          noise_jpeg_of_kind(jpeg_kinds[kind], static_cast<Coding>(variant % 4), width, height, random);
      const ImageHeader header = inspect_image(file);
      ASSERT_TRUE(header.allows_partial_decoding);
      for (int trial = 0; trial < 20; ++trial) {
        // Half of the regions start and end at the edges of blocks, where interpolation needs a neighbour.
        const int unit = trial % 2 == 0 ? 1 : 8;
        Region region{below(width) / unit * unit, below(height) / unit * unit};
        region.width = std::min(unit * (1 + below(width / unit + 1)), width - region.x);
        region.height = std::min(unit * (1 + below(height / unit + 1)), height - region.y);
        std::vector<std::uint8_t> expected = cut_from_whole(file, region);
        expected.resize(expected.size() + 64, 7);
        std::vector<std::uint8_t> pixels(expected.size(), 7);
        const DamageCheck check = trial % 3 == 0 ? DamageCheck::whole_file : DamageCheck::down_to_region;
        decode_region(file, header, region, check, [&] { return pixels.data(); });
        ASSERT_EQ(pixels, expected) << "kind " << kind << ", variant " << variant << ", trial " << trial;
      }
    }
  }
}

TEST(PartialDecoding, ReadsAnyDamagedScanAsAWholeDecodeDoes) {
  Random random{3};
  const auto pixels_or_none = [](const auto& decode) -> std::vector<std::uint8_t> {
    try {
      return decode();
    } catch (const BadImage&) {
      return {};
    }
  };
  int refused = 0, decoded = 0;
  for (const Coding coding : {Coding::baseline, Coding::fitted_codes}) {
    const std::string sound = noise_jpeg_of_kind(jpeg_kinds[3], coding, 64, 128, random);
    const std::size_t scan = sound.find("\xff\xda") + 14;
    for (int trial = 0; trial < 300; ++trial) {
      std::string file = sound;
      // Bytes of 0xff would mostly make markers, which the header's check refuses.
      const std::size_t at = scan + random.below(file.size() - scan - 40);
      if (file[at - 1] == '\xff') continue;
      file.replace(at, 2 + random.below(30), 2 + random.below(30), static_cast<char>(random.below(255)));
      const Region region{20, 40, 30, 80};
      std::string warning;
      const std::vector<std::uint8_t> partial = pixels_or_none([&] {
        std::vector<std::uint8_t> pixels(std::size_t{3} * region.width * region.height);
        warning = decode_region(file, inspect_image(file), region, DamageCheck::whole_file,
                                [&] { return pixels.data(); });
        return pixels;
      });
      ASSERT_EQ(partial, pixels_or_none([&] { return cut_from_whole(file, region); })) << trial;
      ++(partial.empty() ? refused : decoded);
      if (partial.empty()) continue;
      Image whole;
      decode_image(file, inspect_image(file), whole);
      EXPECT_EQ(warning, whole.warning) << trial;
    }
  }
  EXPECT_GT(std::min(refused, decoded), 50);
}

TEST(PartialDecoding, CutsFromTheUprightImageInEveryOrientation) {
  const std::string file = noise_jpeg(0, 90, 70);
  ImageHeader header = inspect_image(file);
  const Region region{5, 11, 61, 37};
  for (header.orientation = 1; header.orientation <= 8; ++header.orientation) {
    std::vector<std::uint8_t> pixels(std::size_t{3} * region.width * region.height);
    decode_region(file, header, region, DamageCheck::down_to_region, [&] { return pixels.data(); });
    EXPECT_EQ(pixels, cut_from_whole(file, region, header.orientation)) << header.orientation;
  }
}

TEST(PartialDecoding, AllocatesNothingForABadImage) {
  std::string file = noise_jpeg(0);
  file[file.find("\xff\xc0") + 12] = 3;  // The first channel now names a quantisation table that is missing.
  const auto allocate = []() -> std::uint8_t* { throw std::logic_error("it allocated"); };
  EXPECT_THROW(decode_region(file, inspect_image(file), {0, 0, 8, 8}, DamageCheck::whole_file, allocate),
               BadImage);
}

using CropLoading = SplitTest;

TEST_F(CropLoading, EveryKindOfJpegGivesItsCropInEveryEpoch) {
  Random random{2};
  std::vector<std::string> files;
  for (const JpegKind& kind : jpeg_kinds) {
    for (const Coding coding : {Coding::baseline, Coding::progressive})
      files.push_back(noise_jpeg_of_kind(kind, coding, 70, 50, random));
  }
  files.push_back(files[0].substr(0, files[0].size() - 2));
  for (std::size_t i = 0; i < files.size(); ++i) put("train/a/" + std::to_string(100 + i) + ".jpg", files[i]);
  const Dataset dataset = Dataset::open(root / "train");
  const LoaderOptions options = training_options(static_cast<int>(files.size()));
  const auto loader = make_loader(dataset, options);
  for (const int epoch : {0, 1}) {
    loader->start({.epoch = epoch, .batches = 1});
    const Batch batch = loader->next();
    for (std::size_t i = 0; i < files.size(); ++i) {
      Random own{sample_stream, options.seed, static_cast<std::uint64_t>(epoch), i};
      const auto [x, y, sample] = plan_crop(options, 70, 50, own);
      const auto expected =
          cut_from_whole(files[loader->last_images()[i]], {x, y, sample.width, sample.height});
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), batch.pixels + batch.samples[i].offset)) << i;
    }
  }
}

TEST_F(CropLoading, AFileThatIsCutShortIsBadWhereverTheCropLies) {
  const std::string file = noise_jpeg(0, 64, 400);
  put("train/a/cut.jpg", file.substr(0, file.size() - 100));
  const Dataset dataset = Dataset::open(root / "train");
  const auto loader = make_loader(dataset, training_options(1));
  for (int epoch = 0; epoch < 8; ++epoch)
    EXPECT_TRUE(refuses([&] { inputs(*loader, {.epoch = epoch, .batches = 1}); }, "cut.jpg is cut short"));
}

TEST_F(CropLoading, TheFirstPassFindsDamageBelowTheCrop) {
  put("train/a/odd.jpg", damaged_near_the_end(noise_jpeg(0, 64, 400)));
  const Dataset dataset = Dataset::open(root / "train");
  for (int epoch = 0; epoch < 8; ++epoch) {
    EXPECT_TRUE(
        refuses([&] { inputs(*make_loader(dataset, training_options(1)), {.epoch = epoch, .batches = 1}); },
                "odd.jpg is damaged"));
  }
}

}  // namespace
}  // namespace trainer
