#pragma once

#include <string>

namespace trainer::nccl {

/// The ranks that sum gradients together. It is plain data, so programs without NCCL's headers can fill it
/// in.
struct Group {
  std::string id;  ///< One rank creates it and sends it to the others.
  int rank = 0;
  int size = 1;
  /// A rank that waits this long for the others ends its process. 0 waits for ever.
  double deadline_seconds = 0;
};

}  // namespace trainer::nccl
