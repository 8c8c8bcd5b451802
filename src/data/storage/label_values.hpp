// Turns the labels that a list, a shard or a parquet file holds into the names of classes.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace trainer {

/// Maps each label that occurs, as it is written, to its class.
using LabelValues = std::map<std::string, std::string, std::less<>>;

/// Fills in the classes. That of a label which marks a missing value, such as NA or -1, is empty. If all
/// others are whole numbers, 7.0 is the class 7. Unicode's forms of one name are one class. Throws
/// FormatError if labels list several classes.
void name_classes(LabelValues& labels);

}  // namespace trainer
