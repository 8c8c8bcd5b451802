#pragma once

#include <cstddef>
#include <vector>

#include "backend/cuda/device.hpp"
#include "backend/cuda/muon/cublas.hpp"
#include "backend/muon.hpp"

namespace trainer::cuda {

/// Turns the filters' normalised momenta into Muon's directions, in the plan's precision. Matrices of one
/// shape share a call to cuBLASLt.
class MuonDirections {
 public:
  /// `device` must outlive this object.
  MuonDirections(const Device& device, const Plan& plan);

  static std::size_t device_bytes(const Plan& plan);

  const std::vector<muon::Filter>& filters() const { return layout_.filters; }
  kernels::MuonFilter place_of(const muon::Filter& filter) const;
  /// All ranks of the Plan's MuonGroup call this together.
  void compute() const;

 private:
  /// This rank's filters of one shape.
  struct FilterBatch {
    muon::Filter first;
    std::size_t square = 0;  ///< The place of the first one's symmetric matrices
    BatchedMatmul gram, direction;
  };
  /// The symmetric matrices of one side.
  struct SquareBatch {
    std::size_t square = 0;
    int side = 0;
    int count = 0;
    BatchedMatmul product;
  };

  void* symmetric(muon::Operand which, std::size_t square) const;
  void* momentum(const muon::Filter& filter) const;
  void* direction(const muon::Filter& filter) const;

  const Device& device_;
  Precision precision_;
  MuonGroup* group_;
  muon::Layout layout_;
  std::size_t squares_size_;
  std::vector<muon::Product> products_ = muon::newton_schulz_products();
  CublasHandle cublas_ = make_cublas_handle();
  std::vector<FilterBatch> filter_batches_;
  std::vector<SquareBatch> square_batches_;
  /// It holds all ranks' directions, this rank's momenta, and then each symmetric operand of all its filters.
  DeviceArray<std::byte> memory_;
};

}  // namespace trainer::cuda
