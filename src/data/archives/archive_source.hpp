#pragma once

#include <memory>

#include "data/archives/source_files.hpp"

namespace trainer {

/// Lists the split in zips and tars, which hold folders of images or WebDataset's samples. Reading its files
/// is a second pass over them. Throws InputError.
std::unique_ptr<PackSource> open_archives(const SourceFiles& files, const SourceRequest& request);

}  // namespace trainer
