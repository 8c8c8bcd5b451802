#pragma once

#include <cstddef>

#include "backend/backend.hpp"
#include "comm/fabric.hpp"

namespace trainer::comm {

/// Makes batch norm treat the batches of all the fabric's ranks as one.
class SyncBatchNorm final : public NormGroup {
 public:
  /// `fabric` must outlive this object.
  explicit SyncBatchNorm(Fabric& fabric) : fabric_(fabric) {}

  int size() const override { return fabric_.size(); }
  void sum(double* values, std::size_t count) override { fabric_.sum_in_order(values, count); }

 private:
  Fabric& fabric_;
};

}  // namespace trainer::comm
