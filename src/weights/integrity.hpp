// Tells whether a file of tensors is as it was written. checkpoint/checkpoint.hpp defines the checksums.
#pragma once

#include "weights/card_metadata.hpp"
#include "weights/safetensors.hpp"

namespace trainer {

void add_tensors_checksum(TensorFile& file);
/// It covers the tensors' checksum, so it comes last.
void add_metadata_checksum(Metadata& metadata);

// These throw MalformedFile, also if the checksum is absent.
void verify_tensors_checksum(const TensorFile& file);
void verify_metadata_checksum(const Metadata& metadata);

/// Verifies the checksums that the file has, and returns whether its tensors had one.
bool verify_any_checksums(const TensorFile& file);

/// Throws MalformedFile if `network`, which was read from `bytes`, has zeros that only an unfinished copy or
/// download explains. It is for files without a checksum.
void require_no_unwritten_part(const TensorFile& network, std::span<const std::byte> bytes);

}  // namespace trainer
