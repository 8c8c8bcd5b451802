// Fills a ModelCard from the settings that another program saved with its weights.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "weights/model_card.hpp"

namespace trainer {

/// Maps a flag to the setting, in words, that cannot be followed and that the flag would replace.
using OpenQuestions = std::map<std::string, std::string>;

/// `card` has what the tensors tell. Throws MalformedFile if the settings are those of another architecture.
OpenQuestions read_foreign_card(const nlohmann::json& settings, ModelCard& card);

}  // namespace trainer
