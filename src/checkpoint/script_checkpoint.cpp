#include "checkpoint/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "weights/torch_file.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

const PickleObject& entry_of(const PickleObject& dict, std::string_view key) {
  const PickleObject* const value = dict.find(key);
  if (value == nullptr)
    throw MalformedFile(fmt::format("it is a PyTorch pickle without the script's '{}'", key));
  return *value;
}

/// The optimiser lists its parameters in the order of the model's state_dict, less the buffers.
std::vector<std::string> parameter_names(const PickleObject& model) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < model.items.size(); i += 2) {
    const std::string_view name = model.at(i).as_text();
    if (name.ends_with(".weight") || name.ends_with(".bias")) names.emplace_back(name);
  }
  return names;
}

std::vector<float> read_momentum(TorchFile& file, const PickleObject& group, const Network& network) {
  const PickleObject& states = entry_of(entry_of(file.root(), "optimizer"), "state");
  if (states.items.empty()) return {};
  std::map<std::int64_t, const PickleObject*> state_of;
  for (std::size_t i = 0; i < states.items.size(); i += 2)
    state_of[states.at(i).as_integer()] = &states.at(i + 1);

  const std::vector<std::string> names = parameter_names(entry_of(file.root(), "model"));
  const PickleObject& ids = entry_of(group, "params");
  if (ids.items.size() != names.size() || state_of.size() != names.size())
    throw MalformedFile("its optimiser does not train each of the model's parameters");
  TensorFile momentum;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto state = state_of.find(ids.at(i).as_integer());
    if (state == state_of.end())
      throw MalformedFile("its optimiser has no state for " + names[i].substr(0, 200));
    const PickleObject& buffer = entry_of(*state->second, "momentum_buffer");
    if (buffer.kind == PickleObject::Kind::none) return {};
    momentum.tensors[names[i]] = file.tensor(buffer);
  }
  return import_tensors(network, with_torchvision_names(std::move(momentum)),
                        {Buffer::momentum, "", momentum_entry.has_statistics});
}

/// Batch norm's counter is the only trace of the number of steps.
std::int64_t count_steps(TorchFile& file) {
  std::int64_t steps = 1;
  for (const auto& [name, tensor] : file.tensors_in(entry_of(file.root(), "model")).tensors) {
    if (name.ends_with("num_batches_tracked") && tensor.bytes.size() == sizeof steps)
      std::memcpy(&steps, tensor.bytes.data(), sizeof steps);
  }
  return std::clamp<std::int64_t>(steps, 1, std::int64_t{1} << 48);
}

}  // namespace

Checkpoint read_script_checkpoint(const std::filesystem::path& path, int epochs, const Network& network) {
  try {
    const std::string bytes = read_weights_file(path);
    Checkpoint checkpoint{.state = {.earlier_epochs = epochs}};
    TorchFile file(text_bytes(bytes));
    const PickleObject& groups = entry_of(entry_of(file.root(), "optimizer"), "param_groups");
    if (groups.items.size() != 1) throw MalformedFile("its optimiser has several groups of parameters");
    const PickleObject& group = groups.at(0);
    RunState& state = checkpoint.state;
    state.steps = count_steps(file);
    state.learning_rate = entry_of(group, "lr").as_number();
    state.recipe = {{"--momentum", to_text(entry_of(group, "momentum").as_number())},
                    {"--wd", to_text(entry_of(group, "weight_decay").as_number())},
                    {"--nesterov", to_text(entry_of(group, "nesterov").as_integer() != 0)}};
    checkpoint.buffers[Buffer::weights] = WeightsFile(path).load(network);
    checkpoint.buffers[Buffer::momentum] = read_momentum(file, group, network);
    return checkpoint;
  } catch (const MalformedFile& problem) {
    throw InputError(
        fmt::format("cannot continue from {}: {}. It was left as it is; move it away or choose another "
                    "--checkpoint-format, and give --init-weights to start from its weights",
                    path.string(), problem.what()));
  }
}

}  // namespace trainer
