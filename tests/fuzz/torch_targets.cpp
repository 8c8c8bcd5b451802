#include "archives.hpp"
#include "support/checksum.hpp"
#include "target.hpp"
#include "weights/saved_settings.hpp"
#include "weights/torch_file.hpp"

namespace trainer {
namespace {

using namespace std::string_literals;

/// This is {"model": OrderedDict(...)} with a 2 x 3 tensor and its transpose, then a few plain values.
const std::string saved_object =
    "\x80\x02}q\x00(X\x05\0\0\0modelccollections\nOrderedDict\n)R("
    "U\x0c"
    "conv1.weightctorch._utils\n_rebuild_tensor_v2\nq\x01"
    "((U\x07storagectorch\nFloatStorage\nU\x01"
    "0U\x03"
    "cpuK\x06Ntq\x02QK\x00K\x02K\x03\x86K\x03K\x01\x86\x89tR"
    "U\x0b"
    "fc.1.weighth\x01(h\x02QJ\0\0\0\0M\x03\0K\x02\x86K\x01\x8a\x01\x03\x86\x88tR"
    "u}bU\x02lr]G?\xb9\x99\x99\x99\x99\x99\x9a"
    "aU\x04loop}q\x03U\x04selfh\x03su."s;
const std::string storage(24, 'x');

std::string as_pickles(const std::string& object) {
  return "\x80\x02\x8a\x0al\xfc\x9c"
         "F\xf9 j\xa8P\x19.\x80\x02M\xe9\x03.\x80\x02}."s +
         object +
         "\x80\x02]U\x01"
         "0a.\x06\0\0\0\0\0\0\0"s +
         storage;
}

bool parse_torch_file(std::string_view input) {
  const auto bytes = std::as_bytes(std::span(input));
  return is_torch_file(bytes) && accepts<MalformedFile>([&] {
           TorchFile file(bytes);
           settings_in(file.root());
           for (const auto& [name, tensor] : with_torchvision_names(file.tensors_in(file.root())).tensors) {
             checksum(tensor.bytes);
             double elements = 1;
             for (const std::int64_t extent : tensor.shape) elements *= extent;
             require(elements >= 0 && elements <= tensor.bytes.size());
           }
         });
}

}  // namespace

std::vector<FuzzTarget> torch_targets() {
  return {{"pickles", {as_pickles(saved_object)}, parse_torch_file, 3'000},
          {"torch's zip",
           {zip_of({{"w/data.pkl", saved_object}, {"w/data/0", storage}})},
           parse_torch_file,
           500}};
}

}  // namespace trainer
