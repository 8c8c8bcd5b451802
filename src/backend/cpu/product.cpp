#include "backend/cpu/product.hpp"

#include <dnnl.hpp>

#include <array>
#include <set>
#include <vector>

#include "support/error.hpp"

namespace trainer::cpu {
namespace {

/// oneDNN cuts a primitive's work for as many threads as OpenMP offers when it is made.
class PlanForOneThread {
 public:
  PlanForOneThread() { omp_set_num_threads(1); }
  ~PlanForOneThread() { omp_set_num_threads(threads_); }
  PlanForOneThread(const PlanForOneThread&) = delete;
  PlanForOneThread& operator=(const PlanForOneThread&) = delete;

 private:
  int threads_ = omp_get_max_threads();
};

dnnl::memory::desc describe(long rows, long columns, Storage storage) {
  using Dims = dnnl::memory::dims;
  return {{rows, columns},
          dnnl::memory::data_type::f32,
          storage.transposed ? Dims{1, storage.stride} : Dims{storage.stride, 1}};
}

std::set<long> sizes_of(const Split& split) { return {split.size, split[split.count() - 1].size}; }

struct Variant {
  long rows, columns, depth;
  bool add;

  bool operator==(const Variant&) const = default;
};

constexpr std::array argument_roles{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};

struct Kernel {
  Variant variant;
  dnnl::matmul primitive;
  std::vector<std::array<dnnl::memory, argument_roles.size()>> arguments;  // for each thread
};

Kernel make_kernel(const dnnl::engine& engine, Workers& workers, const ProductShape& shape, Variant variant) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  if (variant.add) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  const auto a = describe(variant.rows, variant.depth, shape.a);
  const auto b = describe(variant.depth, variant.columns, shape.b);
  const auto c = describe(variant.rows, variant.columns, {shape.c_stride});
  const dnnl::matmul::primitive_desc plan(engine, a, b, c, attributes);
  const auto scratchpad = plan.scratchpad_desc();
  workers.reserve(Scratch::scratchpad, ceil_div(scratchpad.get_size(), sizeof(float)));

  Kernel kernel{variant, dnnl::matmul(plan), {}};
  const auto unbound = [&](const dnnl::memory::desc& layout) {
    return dnnl::memory(layout, engine, nullptr);
  };
  for (int thread = 0; thread < workers.threads(); ++thread) {
    kernel.arguments.push_back({unbound(a), unbound(b), unbound(c), unbound(scratchpad)});
  }
  return kernel;
}

}  // namespace

struct Product::Kernels {
  const Workers& workers;
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  std::vector<dnnl::stream> streams;  // for each thread
  std::vector<Kernel> all;
};

Product::Product(Workers& workers, const ProductShape& shape) : kernels_(new Kernels{workers}) {
  for (int thread = 0; thread < workers.threads(); ++thread) kernels_->streams.emplace_back(kernels_->engine);

  const PlanForOneThread one_thread;
  const auto plan = [&](Variant variant) {
    kernels_->all.push_back(make_kernel(kernels_->engine, workers, shape, variant));
  };
  for (const long rows : sizes_of(shape.grid.rows)) {
    for (const long columns : sizes_of(shape.grid.columns)) {
      for (const long depth : sizes_of(shape.depth)) {
        if (shape.overwrites) plan({rows, columns, depth, false});
        if (shape.adds) plan({rows, columns, depth, true});
      }
    }
  }
}

Product::~Product() = default;

void Product::run(int thread, const Tile& tile, long depth, const float* a, const float* b, float* c,
                  bool add) const {
  const auto kernel = std::ranges::find(kernels_->all, Variant{tile.rows.size, tile.columns.size, depth, add},
                                        &Kernel::variant);
  if (kernel == kernels_->all.end()) throw Error("internal error: a matrix product was not planned");

  const std::array<const float*, argument_roles.size()> pointers{
      a, b, c, kernels_->workers.scratch(Scratch::scratchpad, thread)};
  // The C interface takes its arguments in an array; the C++ one would build a map on every call.
  std::array<dnnl_exec_arg_t, argument_roles.size()> arguments{};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const dnnl::memory& memory = kernel->arguments[thread][i];
    memory.set_data_handle(const_cast<float*>(pointers[i]));
    arguments[i] = {argument_roles[i], memory.get()};
  }
  dnnl::error::wrap_c_api(dnnl_primitive_execute(kernel->primitive.get(), kernels_->streams[thread].get(),
                                                 arguments.size(), arguments.data()),
                          "oneDNN could not run a matrix product");
}

}  // namespace trainer::cpu
