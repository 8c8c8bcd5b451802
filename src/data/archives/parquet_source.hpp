#pragma once

#include <memory>

#include "data/archives/source_files.hpp"

namespace trainer {

/// Reads the labels of parquet files. Their classes keep the names and the order that the files give them.
/// Throws InputError, also in a build without Arrow.
std::unique_ptr<PackSource> open_parquet(const SourceFiles& files, const SourceRequest& request);

}  // namespace trainer
