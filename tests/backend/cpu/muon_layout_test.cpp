#include <gtest/gtest.h>

#include <map>

#include "backend/muon.hpp"
#include "model/resnet.hpp"

namespace trainer {
namespace {

class PlaceInGroup final : public MuonGroup {
 public:
  PlaceInGroup(int index, int owners) : index_(index), owners_(owners) {}

  int index() const override { return index_; }
  int owners() const override { return owners_; }
  void all_gather(void* /*shares*/, std::size_t /*bytes*/) override {}

 private:
  int index_;
  int owners_;
};

TEST(MuonLayout, GivesEachOfResNet50sFiltersToOneRankAndEvensOutTheWork) {
  for (const auto& [owners, largest_part] :
       std::map<int, double>{{2, 0.51}, {3, 0.34}, {4, 0.29}, {8, 0.29}}) {
    std::map<std::size_t, std::size_t> sizes_by_offset;
    double all_flops = 0, most_flops = 0;
    for (int rank = 0; rank <= owners; ++rank) {
      PlaceInGroup group(rank, owners);
      const muon::Layout layout({.network = build_network(find_model("resnet50"), 64, 200),
                                 .uses_muon = true,
                                 .muon_group = &group});
      double flops = 0;
      for (const muon::Filter& filter : layout.filters) {
        if (!filter.is_own) continue;
        EXPECT_TRUE(sizes_by_offset.emplace(filter.offset, filter.range.size).second);
        EXPECT_EQ(filter.offset / layout.share_size, rank);
        EXPECT_EQ((filter.offset + filter.range.size - 1) / layout.share_size, rank);
        flops += filter.side() * (3.0 * filter.range.size + 9.0 * filter.side() * filter.side());
      }
      all_flops += flops;
      most_flops = std::max(most_flops, flops);
    }
    EXPECT_EQ(sizes_by_offset.size(), 53U);
    for (std::size_t end = 0; const auto& [offset, size] : sizes_by_offset) {
      EXPECT_GE(offset, end);
      end = offset + size;
    }
    EXPECT_NEAR(all_flops, 57e9, 1e9);
    EXPECT_LT(most_flops / all_flops, largest_part) << owners << " owners";
  }
}

}  // namespace
}  // namespace trainer
