// Implements comm/kernels.hpp on the host. Highway includes this file once for each instruction set.
#include "comm/mpi/fabric.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "comm/mpi/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace trainer::comm::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, Parameter::alignment>;
using Doubles = hn::CappedTag<double, Parameter::alignment>;
constexpr Floats floats;
constexpr std::size_t width = hn::MaxLanes(floats);

template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), from));
  }
}

template <typename T>
HWY_INLINE void store(hn::Vec<Floats> values, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(values, floats, to);
  } else {
    const hn::Rebind<T, Floats> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, to);
  }
}

template <typename From, typename To>
void convert(const From* from, std::size_t count, float factor, To* to) {
  for (std::size_t i = 0; i < count; i += width) {
    store(hn::Mul(load(floats, from + i), hn::Set(floats, factor)), to + i);
  }
}

void run(const FindAbsMax& kernel) {
  const hn::RebindToUnsigned<Floats> words;
  for (int index = 0; index < kernel.chunks.count; ++index) {
    const TensorChunk& chunk = kernel.chunks.list[index];
    auto max_bits = hn::Zero(words);
    for (std::size_t i = 0; i < chunk.size; i += width) {
      const auto values = hn::Mul(load(floats, kernel.flat + chunk.flat + i), hn::Set(floats, kernel.factor));
      max_bits = hn::Max(max_bits, hn::BitCast(words, hn::Abs(values)));
    }
    kernel.abs_max[index] = hn::ReduceMax(words, max_bits);
  }
}

template <typename T>
void run(const PackTensors& kernel, T* wire) {
  for (int index = 0; index < kernel.chunks.count; ++index) {
    const TensorChunk& chunk = kernel.chunks.list[index];
    convert(kernel.flat + chunk.flat, chunk.size, kernel.factor * wire_scale(kernel, chunk),
            wire + chunk.wire);
  }
}

template <typename T>
void run(const UnpackTensors& kernel, const T* wire) {
  for (int index = 0; index < kernel.chunks.count; ++index) {
    const TensorChunk& chunk = kernel.chunks.list[index];
    convert(wire + chunk.wire, chunk.size, kernel.factor / wire_scale(kernel, chunk),
            kernel.flat + chunk.flat);
  }
}

template <typename T>
void run(const AddTerms& kernel, T* sum) {
  const T* const from = static_cast<const T*>(kernel.from);
  const std::size_t count = kernel.sum.count;
  const int terms = kernel.terms;
  for (std::size_t i = 0; i < count; i += width) {
    auto total = load(floats, sum + i);
    for (int term = 0; term < terms; ++term) total = hn::Add(total, load(floats, from + term * count + i));
    store(total, sum + i);
  }
}

void run(const AddScaled& kernel) {
  for (std::size_t i = 0; i < kernel.count; i += width) {
    const auto kept = hn::Mul(hn::Set(floats, kernel.keep), load(floats, kernel.to + i));
    store(hn::MulAdd(hn::Set(floats, kernel.factor), load(floats, kernel.from + i), kept), kernel.to + i);
  }
}

template <typename T>
void run(const ComputeDots& kernel, const T* a) {
  constexpr Doubles doubles;
  constexpr hn::Rebind<float, Doubles> half;
  const T* const b = static_cast<const T*>(kernel.b);
  for (int index = 0; index < kernel.chunks.count; ++index) {
    const WireInterval part = overlap(kernel.chunks.list[index], kernel.window);
    auto aa = hn::Zero(doubles), ab = aa, bb = aa;
    for (std::size_t i = part.begin; i < part.end; i += hn::Lanes(doubles)) {
      const auto x = hn::PromoteTo(doubles, load(half, a + i)), y = hn::PromoteTo(doubles, load(half, b + i));
      aa = hn::MulAdd(x, x, aa);
      ab = hn::MulAdd(x, y, ab);
      bb = hn::MulAdd(y, y, bb);
    }
    kernel.dots[index] = {hn::ReduceSum(doubles, aa), hn::ReduceSum(doubles, ab), hn::ReduceSum(doubles, bb)};
  }
}

void run(const AddDots& kernel) {
  std::transform(kernel.sum, kernel.sum + kernel.count, kernel.from, kernel.sum,
                 [](const DotProducts& x, const DotProducts& y) {
                   return DotProducts{x.aa + y.aa, x.ab + y.ab, x.bb + y.bb};
                 });
}

template <typename T>
void run(const AdasumMerge& kernel, T* result) {
  const T* const a = static_cast<const T*>(kernel.a);
  const T* const b = static_cast<const T*>(kernel.b);
  for (int index = 0; index < kernel.chunks.count; ++index) {
    const TensorChunk& chunk = kernel.chunks.list[index];
    const WireInterval part = overlap(chunk, kernel.window);
    if (part.begin >= part.end) continue;
    const AdasumWeights weights = adasum_weights(kernel.dots, chunk);
    for (std::size_t i = part.begin; i < part.end; i += width) {
      auto merged = hn::MulAdd(hn::Set(floats, weights.a), load(floats, a + i),
                               hn::Mul(hn::Set(floats, weights.b), load(floats, b + i)));
      if constexpr (std::is_same_v<T, hwy::float16_t>) {
        const auto limit = hn::Set(floats, largest_fp16);
        merged = hn::IfThenElse(hn::Gt(hn::Abs(merged), limit), hn::CopySign(limit, merged), merged);
      }
      store(merged, result + i);
    }
  }
}

/// Calls run() with `data` as a pointer to `type`.
template <typename Kind, typename Void>
void run_typed(const Kind& kernel, DataType type, Void* data) {
  const auto as = [&]<typename T>(T /*element*/) {
    run(kernel, static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data));
  };
  if (type == DataType::fp16) return as(hwy::float16_t());
  if (type == DataType::bf16) return as(hwy::bfloat16_t());
  as(0.0F);
}

void run(const PackTensors& kernel) { run_typed(kernel, kernel.wire.type, kernel.wire.data); }
void run(const UnpackTensors& kernel) { run_typed(kernel, kernel.wire.type, kernel.wire.data); }
void run(const AddTerms& kernel) { run_typed(kernel, kernel.sum.type, kernel.sum.data); }
void run(const ComputeDots& kernel) { run_typed(kernel, kernel.type, kernel.a); }
void run(const AdasumMerge& kernel) { run_typed(kernel, kernel.type, kernel.result); }

void run_any(const Kernel& kernel) {
  std::visit([](const auto& kind) { run(kind); }, kernel);
}

}  // namespace
}  // namespace trainer::comm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainer::comm {

HWY_EXPORT(run_any);

void run_on_host(const Kernel& kernel) { HWY_DYNAMIC_DISPATCH(run_any)(kernel); }

}  // namespace trainer::comm
#endif
